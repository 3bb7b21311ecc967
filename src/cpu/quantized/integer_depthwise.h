#pragma once

#include "cpu/conv/image_window.h"
#include "cpu/quantized/integer_gemm.h"

namespace pellucid::cpu {

/// Whether so many int8 products, less their zero points, add up exactly in float32.
inline bool sums_fit_floats(int64_t taps) { return taps * UINT8_MAX * UINT8_MAX <= 1 << 24; }

/// A convolution of int8 with one constant filter for each channel, on the float32 depthwise
/// kernel: it gets the integers themselves, and scales only their sums. `products` gives the input,
/// without padding, and what becomes of the sums; it must have scales.
void emit_integer_depthwise(IntegerGemmBatch gemms, const ImageWindow& window,
                            const IntegerSource& filters, const Target& target);

}  // namespace pellucid::cpu
