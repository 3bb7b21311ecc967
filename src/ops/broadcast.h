#pragma once

// NumPy's broadcasting, for shape rules and for kernels.

#include <cstdint>
#include <span>

#include "core/shape.h"
#include "ops/dim.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// The shape to which both broadcast. Throws kRuntime when there can be none.
Dims broadcast_dims(std::span<const Dim> a, std::span<const Dim> b);

/// Whether `dims` may broadcast to `target` without enlarging it, as far as the two are known.
bool may_broadcast_to(std::span<const Dim> dims, std::span<const Dim> target);

/// The row-major strides of `shape` aligned to the rank of `target`, 0 where it is broadcast.
Strides broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> target);

/// Fills `target`, which has the type of `source` and a shape to which it broadcasts.
void broadcast_into(const Tensor& source, Tensor& target);

/// `source` under a shape to which it broadcasts. Shares its elements when none repeats.
Tensor broadcast_to(const Tensor& source, const Shape& shape);

}  // namespace pellucid
