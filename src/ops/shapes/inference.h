#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "ops/schema/operator.h"

namespace pellucid {

/// Checks a node that is not fused against its operator's signature and applies its shape rule.
/// Small outputs whose inputs are all known get their values too. An input of unknown type, or an
/// unknown operator, makes the outputs unknown. Errors name the node.
std::vector<Fact> infer_node(const Node& node, Inputs<Fact> inputs);

using Facts = std::unordered_map<std::string, Fact>;

struct GraphFacts {
  /// For every value of the graph and of its fused nodes' bodies, and those of `outer` that it
  /// reads.
  Facts facts;
  /// By symbol id: the name that an input gives that dimension, or "". Every free dimension of
  /// every input has a symbol of its own, since nothing makes a caller honour equal names.
  std::vector<std::string> symbol_names;
};

/// What holds for every run of `graph`. `outer` describes the graphs around a subgraph.
/// Throws kInvalidGraph when a node of the main graph can never run; a subgraph may never be
/// entered, so there such a node's outputs are just unknown.
GraphFacts infer_graph(const Graph& graph, const Facts* outer = nullptr);

/// The same, but each size that would be unknown gets a symbol of its own, so that
/// later values can be seen to share it.
GraphFacts infer_graph_naming_sizes(const Graph& graph, const Facts* outer = nullptr);

}  // namespace pellucid
