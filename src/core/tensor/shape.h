#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// Distances between neighbours along each axis, in elements.
using Strides = std::vector<int64_t>;

/// The product of `shape`. Throws when a size is negative or the product is beyond any memory.
int64_t element_count(std::span<const int64_t> shape);

Strides row_major_strides(std::span<const int64_t> shape);

/// Maps an axis in [-rank, rank) to [0, rank); throws for any other.
int normalize_axis(int64_t axis, int rank);

/// "[1, 3, 224, 224]".
std::string to_string(std::span<const int64_t> shape);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Steps `index` to the next position of `shape` in row-major order; false after the last.
inline bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace pellucid
