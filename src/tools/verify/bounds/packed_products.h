#pragma once

// The error bounds of MatMulNBits and MatMulBnb4, whose weights are never a tensor of floats.

#include "graph/node.h"
#include "tools/verify/bounds/estimate.h"

namespace pellucid {

bool is_packed_product(const Node& node);

/// Fills in the radius of `result`. Only the first input may be uncertain.
void bound_packed_product(const Node& node, Estimates inputs, double tolerance, Estimate& result);

}  // namespace pellucid
