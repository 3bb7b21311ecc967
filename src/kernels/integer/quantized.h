#pragma once

// What the int8 kernels take. Like kernels.h, this header must define no function.

#include <cstdint>

#include "kernels/kernels.h"

namespace pellucid::kernels {

/// Flipping this bit of a signed byte adds 128, and makes it an unsigned one.
inline constexpr uint8_t kSignBit = 0x80;

/// The meaning of some bytes: (byte - zero point) * scale.
struct Scaling {
  const float* scales = nullptr;
  const uint8_t* zero_points = nullptr;
  /// Whether one scale and one zero point serve all bytes, or each has its own.
  bool repeats = true;
  bool is_signed = false;
};

struct Extremes {
  float least = 0;
  float most = 0;
};

struct IntegerGemmKernels;

struct QuantizedKernels {
  /// As QuantizeLinear and DequantizeLinear, bit for bit.
  void (*quantize)(const float* x, int64_t count, const Scaling& scaling, uint8_t* y);
  void (*dequantize)(const uint8_t* x, int64_t count, const Scaling& scaling, float* y);
  /// Widens `so_far` to take in all of `x` but NaN.
  Extremes (*extremes)(const float* x, int64_t count, Extremes so_far);
  const IntegerGemmKernels* gemm;
};

}  // namespace pellucid::kernels
