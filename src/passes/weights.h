#pragma once

#include <cstdint>

#include "core/numeric/float_classes.h"
#include "graph/graph.h"

namespace pellucid {

// A graph's weights are its initializers and the values of its Constant and ConstantOfShape nodes,
// those of subgraphs included.

FloatCounts count_weights(const Graph& graph);

/// Sets the subnormal weights to zero, and returns their number. Tensors that other graphs share
/// stay as they are.
int64_t flush_subnormal_weights(Graph& graph);

}  // namespace pellucid
