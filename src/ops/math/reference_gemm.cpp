#include "ops/math/reference_gemm.h"

#include <algorithm>
#include <array>

#include "core/system/memory_budget.h"
#include "ops/math/arithmetic.h"

namespace pellucid {
namespace {

/// The sums of this many columns stay in eight vector registers.
constexpr int64_t kStripWidth = 16;
/// A strip of b takes 16 KiB, so it stays in the cache while every row of a passes over it.
constexpr int64_t kStripDepth = 128;

template <typename T>
void add_strip_to_row(const T* a, const T* strip, int64_t depth, T* y, int64_t width) {
  std::array<T, kStripWidth> sums{};
  std::copy_n(y, width, sums.begin());
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < kStripWidth; ++i) {
      sums[i] = kAdd(sums[i], kMultiply(a[k], strip[k * kStripWidth + i]));
    }
  }
  std::copy_n(sums.begin(), width, y);
}

/// Adds the terms of one strip of b, whose corner is given. `b(k, i)` counts its columns from
/// there.
template <typename T, typename Element>
void add_strip(const T* a, Element b, T* y, GemmSize size, int64_t first, int64_t column) {
  const int64_t depth = std::min(kStripDepth, size.depth - first);
  const int64_t width = std::min(kStripWidth, size.columns - column);
  std::array<T, kStripDepth * kStripWidth> strip;
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t i = 0; i < kStripWidth; ++i) {
      strip[k * kStripWidth + i] = i < width ? b(first + k, i) : 0;
    }
  }
  for (int64_t row = 0; row < size.rows; ++row) {
    add_strip_to_row(a + row * size.depth + first, strip.data(), depth,
                     y + row * size.columns + column, width);
  }
}

template <typename T>
void add_gemm_by_blocks(const T* a, const T* b, T* y, GemmSize size) {
  for (int64_t first = 0; first < size.depth; first += kStripDepth) {
    for (int64_t column = 0; column < size.columns; column += kStripWidth) {
      const auto element = [&](int64_t k, int64_t i) { return b[k * size.columns + column + i]; };
      add_strip(a, element, y, size, first, column);
    }
  }
}

}  // namespace

Tensor zeros(ElementType type, Shape shape) {
  Tensor result(type, std::move(shape));
  std::fill_n(result.data(), result.byte_size(), std::byte{0});
  return result;
}

void add_gemm(const double* a, const double* b, double* y, GemmSize size) {
  add_gemm_by_blocks(a, b, y, size);
}

void add_gemm(const int64_t* a, const int64_t* b, int64_t* y, GemmSize size) {
  add_gemm_by_blocks(a, b, y, size);
}

void add_gemm(const double* a, const ColumnReader& b, double* y, GemmSize size) {
  require_room(size.depth, std::min(kStripWidth, size.columns) * sizeof(double));
  std::array<std::vector<double>, kStripWidth> columns;
  const auto element = [&](int64_t k, int64_t i) { return columns[i][k]; };
  for (int64_t column = 0; column < size.columns; column += kStripWidth) {
    for (int64_t i = 0; i < std::min(kStripWidth, size.columns - column); ++i) {
      columns[i] = b(column + i);
    }
    for (int64_t first = 0; first < size.depth; first += kStripDepth) {
      add_strip(a, element, y, size, first, column);
    }
  }
}

}  // namespace pellucid
