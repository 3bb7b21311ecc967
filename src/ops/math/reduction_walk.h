#pragma once

#include <cstdint>
#include <span>

#include "core/tensor/shape.h"
#include "ops/shapes/broadcast.h"

namespace pellucid {

/// Pairs each element of a tensor with its place in the tensor's reduction over some axes.
class ReductionWalk {
 public:
  ReductionWalk(const Shape& shape, std::span<const int> axes) {
    Shape kept = shape;
    for (const int axis : axes) kept[axis] = 1;
    results_ = element_count(kept);
    if (element_count(shape) == 0) row_length_ = 0;
    if (shape.empty() || row_length_ == 0) return;
    strides_ = broadcast_strides(kept, shape);
    // The last axes form one row for as long as all of them are reduced, or all kept.
    rows_ = shape;
    step_ = strides_.back();
    while (!rows_.empty() && (strides_[rows_.size() - 1] == 0) == (step_ == 0)) {
      row_length_ *= rows_.back();
      rows_.pop_back();
    }
  }

  /// The number of elements of the reduction.
  int64_t results() const { return results_; }

  /// Calls `visit(element, result)` with the two row-major positions, for each element in order.
  template <typename Visit>
  void for_each(Visit visit) const {
    Shape index(rows_.size(), 0);
    int64_t element = 0;
    do {
      const int64_t first = offset_of(index, strides_);
      for (int64_t i = 0; i < row_length_; ++i) visit(element++, first + i * step_);
    } while (next_index(index, rows_));
  }

 private:
  Shape rows_;
  Strides strides_;
  int64_t row_length_ = 1;
  int64_t step_ = 0;
  int64_t results_ = 1;
};

}  // namespace pellucid
