#pragma once

#include "graph/graph.h"

namespace pellucid {

/// Makes a graph from outside keep the promises of Graph, in its subgraphs too. A node that comes
/// after its first reader moves up before it; otherwise the order stays. A subgraph's value that
/// shares its name with one of a graph around it is renamed.
/// Throws kInvalidGraph for a cycle and for a name that is defined twice or never.
void sort_and_check(Graph& graph);

}  // namespace pellucid
