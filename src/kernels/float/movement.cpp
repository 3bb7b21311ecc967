// Kernels that only move values.

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Writes four rows of kColumns, which is 4 or 8. Loads bring two squares together, which spares
/// the shuffles between a vector's halves.
template <int kColumns>
HWY_INLINE void transpose_squares(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  if constexpr (kColumns > kLanes) {
    transpose_squares<4>(x, x_stride, y, y_stride);
    transpose_squares<4>(x + 4 * x_stride, x_stride, y + 4, y_stride);
  } else {
    constexpr hn::FixedTag<float, 4> kFour;
    constexpr hn::FixedTag<float, kColumns> kRow;
    const auto row = [&](int r) {
      const auto front = hn::LoadU(kFour, x + r * x_stride);
      if constexpr (kColumns == 4) {
        return front;
      } else {
        return hn::Combine(kRow, hn::LoadU(kFour, x + (r + 4) * x_stride), front);
      }
    };
    const auto even_front = hn::InterleaveLower(kRow, row(0), row(2));
    const auto even_back = hn::InterleaveUpper(kRow, row(0), row(2));
    const auto odd_front = hn::InterleaveLower(kRow, row(1), row(3));
    const auto odd_back = hn::InterleaveUpper(kRow, row(1), row(3));
    hn::StoreU(hn::InterleaveLower(kRow, even_front, odd_front), kRow, y);
    hn::StoreU(hn::InterleaveUpper(kRow, even_front, odd_front), kRow, y + y_stride);
    hn::StoreU(hn::InterleaveLower(kRow, even_back, odd_back), kRow, y + 2 * y_stride);
    hn::StoreU(hn::InterleaveUpper(kRow, even_back, odd_back), kRow, y + 3 * y_stride);
  }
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
  const int64_t rows = y.rows / 4 * 4;
  const int64_t wide_columns = y.columns / 8 * 8;
  const int64_t columns = y.columns / 4 * 4;
  const auto square_at = [&](int64_t r, int64_t c) {
    transpose_squares<4>(x.data + c * x.stride + r, x.stride, y.data + r * y.stride + c, y.stride);
  };
  const auto squares_at = [&](int64_t r, int64_t c) {
    transpose_squares<8>(x.data + c * x.stride + r, x.stride, y.data + r * y.stride + c, y.stride);
  };
  // Rows that lie far apart may share a set of the cache. So where the other side's lie close
  // together, and stay in the cache for a second visit, few of them are in use at a time.
  if (y.stride <= 64 && y.stride < x.stride && rows <= 128) {
    for (int64_t c = 0; c < wide_columns; c += 8) {
      for (int64_t r = 0; r < rows; r += 4) squares_at(r, c);
    }
  } else if (x.stride <= 32) {
    for (int64_t r = 0; r < rows; r += 4) {
      for (int64_t c = 0; c < wide_columns; c += 8) squares_at(r, c);
    }
  } else {
    // Squares of a cache line's side use up each line that they touch.
    constexpr int64_t kSide = 16;
    for (int64_t top = 0; top < rows; top += kSide) {
      for (int64_t left = 0; left < wide_columns; left += kSide) {
        for (int64_t r = top; r < lesser(top + kSide, rows); r += 4) {
          for (int64_t c = left; c < lesser(left + kSide, wide_columns); c += 4) square_at(r, c);
        }
      }
    }
  }
  for (int64_t r = 0; wide_columns < columns && r < rows; r += 4) square_at(r, wide_columns);
  if (columns < y.columns) transpose_singly(x, {y.data, y.stride, rows, y.columns}, 0, columns);
  transpose_singly(x, y, rows, 0);
}

HWY_FLATTEN void pack_panel(const float* from, int64_t depth_stride, int64_t column_stride,
                            int64_t depth, int64_t columns, float* to) {
  const int64_t width = vectors_for(columns) * kLanes;
  if (column_stride == 1 && columns == kPanelVectors * kLanes) {
    for (int64_t k = 0; k < depth; ++k, from += depth_stride, to += width) {
      unroll<kPanelVectors>(
          [&](int v) { kWhole.store(kWhole.load(from + v * kLanes), to + v * kLanes); });
    }
    return;
  }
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
