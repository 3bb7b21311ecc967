#pragma once

#include "kernels/fast.h"
#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

HWY_INLINE const float* row_of(const FloatRows& rows, int64_t row) {
  return rows.data + (rows.offsets != nullptr ? rows.offsets[row] : row * rows.stride);
}

/// FastKernels::gather.
HWY_FLATTEN inline void gather_runs(FloatRows rows, DepthSlices runs, float* to, int64_t stride) {
  // A run is copied for several rows at once, which shares its masks and branches.
  constexpr int kRows = 4;
  for (int64_t row = 0; row < rows.count; row += kRows) {
    const float* from[kRows];
    float* into[kRows];
    unroll<kRows>([&](int r) {
      const int64_t own = lesser(row + r, rows.count - 1);
      from[r] = row_of(rows, own);
      into[r] = to + own * stride;
    });
    int64_t done = 0;
    for (const DepthSlice* run = runs.data; run != runs.data + runs.count; ++run) {
      const auto [offset, length] = *run;
      for_each_vector(length, [&](auto lanes, int64_t i) {
        unroll<kRows>(
            [&](int r) { kWhole.store(lanes.load(from[r] + offset + i), into[r] + done + i); });
      });
      done += length;
    }
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
