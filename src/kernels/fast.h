#pragma once

// GEMMs whose factors are rounded to 16 bits, for Precision::kFast. Each row of A and each column
// of B has a scale of its own, chosen so that no sum can overflow. Like
// kernels.h, this header must define no function.

#include "kernels/kernels.h"

namespace pellucid::kernels {

/// The depth is cut into slices of at most this, each with scales of its own. Beyond it the rounded
/// values would have fewer digits than a float16.
inline constexpr int64_t kMostSliceLength = 512;
/// The slices of a rounded row start at multiples of so many elements.
inline constexpr int64_t kSliceAlignment = 32;
/// Kernels work on up to so many rows together.
inline constexpr int64_t kRoundedTogether = 16;

/// Neighbouring elements in a row of A.
struct DepthSlice {
  int64_t offset = 0;
  int64_t length = 0;
};

/// In the order of B's rows.
struct DepthSlices {
  const DepthSlice* data = nullptr;
  int64_t count = 0;
};

/// Row r starts at data + offsets[r], or without offsets at data + r * stride.
struct FloatRows {
  const float* data = nullptr;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;
  int64_t count = 0;
};

struct RoundedRows {
  uint16_t* data = nullptr;
  int64_t stride = 0;
  /// For each slice, `scales_stride` apart, a scale for each row, and room for kRoundedTogether
  /// more.
  float* scales = nullptr;
  int64_t scales_stride = 0;
};

/// C = clamp(A B + bias + residual).
struct FastGemm {
  RoundedRows a;
  /// Only their lengths matter. They may end before B's do, also within a slice.
  DepthSlices slices;
  /// Panels as round_panel() writes them, one after the other, each as wide as Kernels::multiply's.
  const uint32_t* b = nullptr;
  /// The words that a column takes: for each slice a scale, and one for each two weights.
  int64_t column_words = 0;
  Block c;
  /// As in an Epilogue.
  const float* bias = nullptr;
  const float* residual = nullptr;
  bool clamps = false;
  float least = 0;
  float most = 0;
};

struct FastKernels {
  /// Whether the rounded values are float16, and not int16.
  bool uses_float16;
  /// The time of a multiply-add over that of one in float32.
  float relative_cost;
  /// Attention gains from so many tokens times the size of a head.
  int64_t least_head_elements;
  /// The typical error of a result over the product of its row's and its column's scale; 0 where
  /// each term keeps its own digits.
  float error_of_scales;

  /// Copies the `runs` of each row one after the other. It may write a vector beyond them.
  void (*gather)(FloatRows rows, DepthSlices runs, float* to, int64_t stride);
  /// Rounds the rows, each element times the equalizer of its step of depth. A slice with a NaN or
  /// an infinity gives only such results.
  void (*round_rows)(FloatRows rows, DepthSlices slices, const float* equalizers, RoundedRows to);
  /// From a panel as Kernels::pack_panel writes it, `width` floats wide, each row times its factor.
  void (*round_panel)(const float* panel, int64_t width, DepthSlices slices, const float* factors,
                      uint32_t* to);
  /// A row's result does not depend on the other rows.
  void (*multiply)(const FastGemm& gemm);
  /// As Kernels::saturate, for float16. IntegerGemmKernels has that of int16.
  int64_t (*saturate)(int64_t rounds);
};

/// Only on Arm, and only for a processor with float16 arithmetic.
namespace fp16 {
extern const FastKernels kFastKernels;
}

}  // namespace pellucid::kernels
