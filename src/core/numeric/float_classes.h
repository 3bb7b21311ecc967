#pragma once

#include <cstdint>

#include "pellucid/tensor.h"

namespace pellucid {

/// How many elements are out of the ordinary. Found from their bits, so in any FloatMode.
struct FloatCounts {
  int64_t elements = 0;
  /// None for float16, whose subnormals are normal in the float32 that it is computed in.
  int64_t subnormal = 0;
  int64_t infinite = 0;
  int64_t nan = 0;

  FloatCounts& operator+=(const FloatCounts& other);
};

/// All zero for a tensor that is not float64, float32, float16 or bfloat16.
FloatCounts count_floats(const Tensor& tensor);

/// A copy in which each element that counts as subnormal is a zero of the same sign.
Tensor without_subnormals(const Tensor& tensor);

}  // namespace pellucid
