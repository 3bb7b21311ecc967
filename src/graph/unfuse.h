#pragma once

#include "graph/graph.h"

namespace pellucid {

/// Puts each fused node's body in its place, in subgraphs too, as loading a saved file does.
void unfuse(Graph& graph);

}  // namespace pellucid
