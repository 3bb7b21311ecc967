#pragma once

#include <vector>

#include "ops/schema/arguments.h"

namespace pellucid {

/// The softmax over `axes`, or its logarithm, for each element of `x`.
std::vector<double> softmax_of(const Tensor& x, AxisRange axes, bool logarithm);

}  // namespace pellucid
