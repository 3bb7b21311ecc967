// Kernels that only move values.

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Four by four, since wider vectors would only add shuffles between their halves.
HWY_INLINE void transpose_square(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  constexpr hn::FixedTag<float, 4> kFour;
  const auto row = [&](int r) { return hn::LoadU(kFour, x + r * x_stride); };
  const auto even_front = hn::InterleaveLower(kFour, row(0), row(2));
  const auto even_back = hn::InterleaveUpper(kFour, row(0), row(2));
  const auto odd_front = hn::InterleaveLower(kFour, row(1), row(3));
  const auto odd_back = hn::InterleaveUpper(kFour, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(kFour, even_front, odd_front), kFour, y);
  hn::StoreU(hn::InterleaveUpper(kFour, even_front, odd_front), kFour, y + y_stride);
  hn::StoreU(hn::InterleaveLower(kFour, even_back, odd_back), kFour, y + 2 * y_stride);
  hn::StoreU(hn::InterleaveUpper(kFour, even_back, odd_back), kFour, y + 3 * y_stride);
}

HWY_INLINE void transpose_singly(Source x, Block y, int64_t first_row, int64_t first_column) {
  for (int64_t r = first_row; r < y.rows; ++r) {
    for (int64_t c = first_column; c < y.columns; ++c) {
      __builtin_memcpy(y.data + r * y.stride + c, x.data + c * x.stride + r, sizeof(float));
    }
  }
}

}  // namespace

HWY_FLATTEN void transpose(Source x, Block y) {
  // Squares of a cache line's side use up each line that they touch.
  constexpr int64_t kSide = 16;
  const int64_t rows = y.rows / 4 * 4;
  const int64_t columns = y.columns / 4 * 4;
  for (int64_t top = 0; top < rows; top += kSide) {
    for (int64_t left = 0; left < columns; left += kSide) {
      for (int64_t r = top; r < lesser(top + kSide, rows); r += 4) {
        for (int64_t c = left; c < lesser(left + kSide, columns); c += 4) {
          transpose_square(x.data + c * x.stride + r, x.stride, y.data + r * y.stride + c,
                           y.stride);
        }
      }
    }
  }
  if (columns < y.columns) transpose_singly(x, {y.data, y.stride, rows, y.columns}, 0, columns);
  transpose_singly(x, y, rows, 0);
}

HWY_FLATTEN void pack_panel(const float* from, int64_t depth_stride, int64_t column_stride,
                            int64_t depth, int64_t columns, float* to) {
  const int64_t width = vectors_for(columns) * kLanes;
  if (column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for_each_vector(columns, [&](auto lanes, int64_t i) {
        kWhole.store(lanes.load(from + k * depth_stride + i), to + k * width + i);
      });
    }
    return;
  }
  if (columns < width) {
    for (int64_t k = 1; k <= depth; ++k) kWhole.store(zeros(), to + k * width - kLanes);
  }
  if (depth_stride == 1) return transpose({from, column_stride}, {to, width, depth, columns});
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t i = 0; i < columns; ++i) {
      to[k * width + i] = from[k * depth_stride + i * column_stride];
    }
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
