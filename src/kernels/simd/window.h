#pragma once

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// The taps [begin, end) of an output pixel's window that lie inside the row.
struct Taps {
  HWY_INLINE Taps(const RowWindow& window, int64_t x)
      : origin(x * window.stride - window.pad), end(window.size) {
    while (begin < end && origin + begin * window.dilation < 0) ++begin;
    while (begin < end && origin + (end - 1) * window.dilation >= window.input_width) --end;
  }

  /// The input column of tap 0.
  int64_t origin;
  int64_t begin = 0;
  int64_t end;
};

}  // namespace pellucid::kernels::PELLUCID_ISA
