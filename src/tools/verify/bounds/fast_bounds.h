#pragma once

// The error bounds of products whose float factors are rounded to 16 bits.

#include <span>

#include "graph/node.h"
#include "profile/arithmetic.h"
#include "tools/verify/bounds/estimate.h"

namespace pellucid {

/// Adds to the radii of a node's results what `arithmetic`, which is int16 or float16, may cost.
/// Does nothing for a node that multiplies no matrices.
void bound_rounded_factors(const Node& node, Estimates inputs, Arithmetic arithmetic,
                           std::span<Estimate> outputs);

}  // namespace pellucid
