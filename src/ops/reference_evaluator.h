#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

/// Runs `graph` node by node on the reference kernels, through fused bodies and subgraphs, and
/// returns its outputs in order. `feeds` holds every input that is not optional and has no default.
/// It plans nothing and rewrites nothing, which makes it the oracle for all that does. An output
/// may share its elements with a feed or an initializer.
std::vector<Tensor> evaluate_graph(const Graph& graph, const std::map<std::string, Tensor>& feeds);

}  // namespace pellucid
