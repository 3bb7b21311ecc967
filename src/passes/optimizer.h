#pragma once

#include "graph/graph.h"
#include "pellucid/options.h"

namespace pellucid {

/// Applies the passes of `level` to a graph without function calls, and to its subgraphs.
/// Inputs and outputs keep their names and order.
void optimize(Graph& graph, OptimizationLevel level);

}  // namespace pellucid
