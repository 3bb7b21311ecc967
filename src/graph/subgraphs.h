#pragma once

#include <functional>

#include "graph/graph.h"

namespace pellucid {

/// Visits the graphs in `node`'s own attributes, not those nested in them.
void for_each_subgraph(const Node& node, const std::function<void(const Graph&)>& visit);

/// Replaces each of those graphs by an edited copy.
void edit_subgraphs(Node& node, const std::function<void(Graph&)>& edit);

/// Visits the names of `graph`'s own inputs, initializers and node outputs.
void for_each_definition(const Graph& graph, const std::function<void(const std::string&)>& visit);

}  // namespace pellucid
