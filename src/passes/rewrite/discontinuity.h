#pragma once

// Where a value's last bit decides a result, so that no rewrite may round it differently.

#include <string>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Whether the node's result jumps with its float inputs: Floor, a comparison, a Cast to an
/// integer.
bool is_discontinuous(const GraphEditor& graph, const Node& node);

/// Such a node that reads the value, directly or after a few steps that keep exact values exact.
/// Null when there is none.
const Node* discontinuous_reader(const GraphEditor& graph, const std::string& name);

/// For a rewrite of `node` that would round `result` differently. False, with a near miss, where
/// that would show.
bool may_change_rounding(GraphEditor& graph, const Node& node, const std::string& result);

}  // namespace pellucid
