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

/// An int8 GEMM takes this many bytes of depth in one step.
inline constexpr int64_t kStepDepth = 4;
inline constexpr int64_t kIntegerPanelVectors = 2;
inline constexpr int64_t kMostIntegerRows = 256;

/// The weights of a step are added in pairs, in 16 bits, which 255 times this sum just fits.
inline constexpr int kMostPairSum = 128;

/// The right-hand side of an int8 GEMM, as signed bytes. A step has kStepDepth of them for
/// each column of a vector. No two neighbours in it add up to more than kMostPairSum in size: what
/// the true weights have beyond that is in extra steps, which trained weights rarely need.
struct IntegerWeights {
  /// For each panel, for each step, for each of its vectors.
  const int8_t* steps = nullptr;
  /// By vector of columns, the index of its first extra step; then the number of all.
  const int32_t* first_extras = nullptr;
  /// Each is the depth at which it starts, as an int32, and then its weights.
  const int8_t* extras = nullptr;
  /// By column, filled up to whole vectors. Null when all are 0.
  const int32_t* zero_points = nullptr;
  /// By column too: the sum of its weights, each less the zero point.
  const int32_t* column_sums = nullptr;
  /// The number of weights in such a sum.
  int64_t depth = 0;
};

/// C = epilogue(factor * scales / divisor * (offsets + (A - zero point) (B - zero points))).
/// Without `scales`, C receives the int32 sums themselves, which are exact but for wrapping around.
struct IntegerGemm {
  const uint8_t* a = nullptr;
  int64_t a_stride = 0;
  int32_t a_zero_point = 0;
  /// A multiple of kStepDepth. Both factors are filled up to it with bytes of 0.
  int64_t depth = 0;
  IntegerWeights b;
  /// The column of B that is the first of C. It starts a panel.
  int64_t first_column = 0;
  /// At most kMostIntegerRows high.
  Block c;
  /// One for each column of C; may be null.
  const int32_t* offsets = nullptr;
  float factor = 1;
  /// One for each column of C, unless it repeats.
  Source scales;
  float divisor = 1;
  Epilogue epilogue;
};

struct QuantizedKernels {
  /// As QuantizeLinear and DequantizeLinear, bit for bit.
  void (*quantize)(const float* x, int64_t count, const Scaling& scaling, uint8_t* y);
  void (*dequantize)(const uint8_t* x, int64_t count, const Scaling& scaling, float* y);
  /// Widens `so_far` to take in all of `x` but NaN.
  Extremes (*extremes)(const float* x, int64_t count, Extremes so_far);
  void (*multiply)(const IntegerGemm& gemm);
};

}  // namespace pellucid::kernels
