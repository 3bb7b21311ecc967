#pragma once

// Orders in which to list a graph's nodes. Each puts a node after those that it reads from.

#include <cstddef>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

/// Positions of the nodes, keeping chains together: the next is the ready node that reads most of
/// the previous one's outputs, or else the first ready one.
std::vector<size_t> reading_order(const Graph& graph);

/// Positions of the nodes, depth first from the outputs, so that neither names nor the file's order
/// matter. Nodes that no output needs come last.
std::vector<size_t> structural_order(const Graph& graph);

/// Positions of the nodes, where the next is always the ready node with the lowest of `ranks`.
std::vector<size_t> ranked_order(const Graph& graph, const std::vector<size_t>& ranks);

}  // namespace pellucid
