#pragma once

// FastKernels in 16-bit integers, of which x86 multiplies twice as many as floats.

#include "kernels/simd/fast_tiles.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA::int16 {

/// The Euclidean norms that rows and columns are scaled to. Rounding adds at most 12 to either, so
/// by Cauchy-Schwarz a sum stays below 2^31. A row's norm is an int16 itself, which spares a search
/// for its largest element.
inline constexpr float kRowNorm = 32'700;
inline constexpr float kColumnNorm = 65'500;
static_assert((kRowNorm + 12.0) * (kColumnNorm + 12.0) < 0x1p31 && kMostSliceLength <= 4 * 12 * 12);

/// Slices whose values are all smaller keep fewer digits, so that their scales stay normal floats.
inline constexpr float kSmallestScaled = 1e-30F;

void round_rows(FloatRows rows, DepthSlices slices, const float* equalizers, RoundedRows to);
void round_panel(const float* panel, int64_t width, DepthSlices slices, const float* factors,
                 uint32_t* to);
void multiply(const FastGemm& gemm);

}  // namespace pellucid::kernels::PELLUCID_ISA::int16
