#pragma once

// A float32 GEMM that trades a quarter of its multiply-adds for additions, by Winograd's inner
// product: a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1. The last two terms belong to a row
// and to a column alone, so they cost next to nothing. The sums lose no digits only if rows and
// columns are of one size, so both are scaled to one norm. Like kernels.h, this header must
// define no function.

#include "kernels/fast.h"

namespace pellucid::kernels {

/// Some rows of A, equalized and scaled.
struct ScaledRows {
  /// Those that can be paired.
  float* data = nullptr;
  /// How many those are.
  int32_t* paired = nullptr;
  /// For each row, its index in A: first the paired ones, then those for the plain method.
  int32_t* order = nullptr;
};

/// A survey of a constant B holds its scales, and the terms that belong to its columns alone.
struct PairedKernels {
  int64_t tile_rows;
  /// In floats.
  int64_t (*survey_size)(int64_t depth, int64_t columns);
  /// Of `gemm`'s B, into memory that holds zeros. Returns how many columns can be paired.
  int64_t (*survey)(const Gemm& gemm, float* survey);
  /// The floats that ScaledRows::data needs.
  int64_t (*room_for)(int64_t rows, int64_t depth);
  /// Reads the `runs` of each row of `gemm`'s A. It leaves out those that are not finite,
  /// or in which a few values outweigh the others.
  void (*scale_rows)(const Gemm& gemm, DepthSlices runs, const float* survey, ScaledRows to);
  /// As Kernels::multiply, without Unary::kRoundToStep, for B's columns from `column` on. A row's
  /// result does not depend on the other rows.
  void (*multiply)(const Gemm& gemm, ScaledRows rows, const float* survey, int64_t column);
};

}  // namespace pellucid::kernels
