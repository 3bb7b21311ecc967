#include "ops/math/reference_gemm.h"

#include <algorithm>

#include "ops/math/arithmetic.h"

namespace pellucid {
namespace {

template <typename T>
void add_scaled_row(T factor, const T* __restrict from, T* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = kAdd(to[i], kMultiply(factor, from[i]));
}

template <typename T>
void add_gemm_by_blocks(const T* a, const T* b, T* y, GemmSize size) {
  // A block of b takes 128 KiB, so it stays in the cache while every row of a passes over it.
  constexpr int64_t kBlock = 128;
  for (int64_t column = 0; column < size.columns; column += kBlock) {
    const int64_t width = std::min(kBlock, size.columns - column);
    for (int64_t first = 0; first < size.depth; first += kBlock) {
      const int64_t end = std::min(first + kBlock, size.depth);
      for (int64_t row = 0; row < size.rows; ++row) {
        for (int64_t k = first; k < end; ++k) {
          add_scaled_row(a[row * size.depth + k], b + k * size.columns + column,
                         y + row * size.columns + column, width);
        }
      }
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

}  // namespace pellucid
