#pragma once

// The error bounds of operators that add up terms: each element's is in proportion to the sum of
// its own terms' magnitudes.

#include "graph/node.h"
#include "tools/verify/bounds/estimate.h"

namespace pellucid {

/// Whether it is a convolution or a product of two matrices.
bool is_product(const Node& node);

/// Fills in the radius of `result`, and its exact elements. False, with nothing done, unless the
/// node is a product, a sum or mean of its first input's elements, or a batch normalization.
bool bound_sum(const Node& node, Estimates inputs, double tolerance, Estimate& result);

}  // namespace pellucid
