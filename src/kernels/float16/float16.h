#pragma once

// FastKernels in float16, of which Arm multiplies twice as many as floats.

#include <arm_neon.h>

#include "kernels/simd/fast_tiles.h"

namespace pellucid::kernels::PELLUCID_ISA::float16 {

/// A sum of n terms in float16 errs like the root of n, so it has three levels: runs of products,
/// and sums of runs, both in float16, and sums of those in float32.
inline constexpr int kRunLength = 8;
inline constexpr int kRunsInSum = 8;

/// A power of two scales the largest element of a slice's row or column to below these. So no sum
/// overflows, and elements 100,000 times smaller still have all their digits.
inline constexpr float kRowLimit = 16;
inline constexpr float kColumnLimit = 32;
static_assert(kRowLimit * kColumnLimit * kRunLength * kRunsInSum < 65'504);

void round_rows(FloatRows rows, DepthSlices slices, const float* equalizers, RoundedRows to);
/// A slice has the columns' scales, and then a row of `width` halves for each step of depth.
void round_panel(const float* panel, int64_t width, DepthSlices slices, const float* factors,
                 uint32_t* to);
void multiply(const FastGemm& gemm);
int64_t saturate(int64_t rounds);

}  // namespace pellucid::kernels::PELLUCID_ISA::float16
