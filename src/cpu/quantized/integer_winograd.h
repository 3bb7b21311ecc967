#pragma once

// 3 x 3 convolution of int8 by Winograd's method. It gives the direct method's sums exactly.

#include <optional>
#include <span>

#include "cpu/quantized/integer_gemm.h"

namespace pellucid::cpu {

struct IntegerWinogradChoice {
  const kernels::IntegerWinograd& transforms;
  Weight filters;
};

/// For a convolution of one group. Nothing when the direct method is faster, or alone is exact.
std::optional<IntegerWinogradChoice> choose_integer_winograd(const Shape& input,
                                                             std::span<const WindowAxis> window,
                                                             const IntegerSource& filters,
                                                             const Target& target);

/// `input` is not padded yet.
void plan_integer_winograd(const IntegerWinogradChoice& choice, const IntegerInput& input,
                           std::vector<WindowAxis> window, const PlannedIntegerOutput& output,
                           const Target& target);

}  // namespace pellucid::cpu
