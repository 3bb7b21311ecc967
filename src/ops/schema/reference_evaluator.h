#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

/// Runs `graph` node by node on the reference kernels, through fused bodies and subgraphs, and
/// returns its outputs in order. `feeds` holds every input that is not optional and has no default.
/// It plans nothing and rewrites nothing, which makes it the oracle for all that does. An output
/// may share its elements with a feed or an initializer.
std::vector<Tensor> evaluate_graph(const Graph& graph, const std::map<std::string, Tensor>& feeds);

/// Sees a node that is not fused when it has run, and may replace its outputs. `place` tells the
/// runs of subgraphs apart, and is empty outside them.
using NodeWatcher = std::function<void(const Node& node, std::span<const Tensor* const> inputs,
                                       std::span<Tensor> outputs, const std::string& place)>;

std::vector<Tensor> evaluate_graph(const Graph& graph, const std::map<std::string, Tensor>& feeds,
                                   const NodeWatcher& watcher);

}  // namespace pellucid
