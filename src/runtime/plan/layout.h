#pragma once

#include <optional>
#include <vector>

#include "core/tensor/shape.h"

namespace pellucid {

/// The axes of a tensor as they nest in memory, outermost first.
using AxisOrder = std::vector<int>;

AxisOrder row_major(int rank);
/// Axis 1 innermost: NHWC for an image. Requires rank 2 or more.
AxisOrder channels_last(int rank);

/// Where each element of a tensor lies. The stride of an axis of size 1 means nothing.
struct Layout {
  Shape shape;
  Strides strides;

  /// Without gaps, in the given order.
  static Layout dense(Shape shape, const AxisOrder& order);

  bool operator==(const Layout&) const = default;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }

  /// The order nearest to these strides. Axes of size 1 and repeating axes keep their places.
  AxisOrder order() const;
  bool is_dense(const AxisOrder& order) const;
  bool is_row_major() const { return is_dense(row_major(rank())); }

  /// The same elements in row-major sequence under another shape, if strides can express that.
  std::optional<Layout> reshaped(const Shape& target) const;
  /// Axis i of the result is axis permutation[i].
  Layout permuted(const std::vector<int>& permutation) const;
  /// Repeats elements by NumPy's broadcasting rules.
  Layout broadcast(const Shape& target) const;
};

}  // namespace pellucid
