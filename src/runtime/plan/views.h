#pragma once

#include "runtime/plan/plan_builder.h"

namespace pellucid {

/// Plans a node that only rearranges its input as new strides over the same memory, on any back
/// end. False for any other node.
bool lower_as_view(const Node& node, PlanBuilder& builder);

}  // namespace pellucid
