#pragma once

#include "runtime/plan/plan_builder.h"

namespace pellucid {

/// Infers and lowers a node whose inputs `builder` has. False when the node must run between two
/// plans: its outputs' shapes depend on data, or one of them cannot lie in the arena.
bool plan_node(const Node& node, PlanBuilder& builder);

}  // namespace pellucid
