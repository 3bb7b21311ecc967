#pragma once

// NumPy's broadcasting, for shape rules and for kernels.

#include <cstdint>
#include <span>
#include <string_view>

#include "core/tensor/shape.h"
#include "ops/shapes/dim.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// The shape to which both broadcast. Throws kRuntime when there can be none.
Dims broadcast_dims(std::span<const Dim> a, std::span<const Dim> b);

/// Throws kRuntime when `dims` cannot broadcast to `target` without enlarging it.
void require_broadcasts_to(std::span<const Dim> dims, std::span<const Dim> target,
                           std::string_view what);

/// The row-major strides of `shape` aligned to the rank of `target`, 0 where it is broadcast.
Strides broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> target);

/// The distance of the element at `index` from the first. `strides` may have more axes.
inline int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// Fills `target`, which has the type of `source` and a shape to which it broadcasts.
void broadcast_into(const Tensor& source, Tensor& target);

/// `source` under a shape to which it broadcasts. Shares its elements when none repeats.
Tensor broadcast_to(const Tensor& source, const Shape& shape);

}  // namespace pellucid
