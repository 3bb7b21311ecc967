#include "runtime/plan/layout.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

namespace pellucid {

AxisOrder row_major(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(int rank) {
  AxisOrder order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Layout Layout::dense(Shape shape, const AxisOrder& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return {std::move(shape), std::move(strides)};
}

AxisOrder Layout::order() const {
  const auto is_placed = [this](int axis) { return shape[axis] > 1 && strides[axis] != 0; };
  AxisOrder result = row_major(rank());
  AxisOrder placed = result;
  std::erase_if(placed, std::not_fn(is_placed));
  std::ranges::sort(placed, {},
                    [this](int axis) { return std::pair(-std::abs(strides[axis]), axis); });
  auto next = placed.begin();
  for (int& axis : result) {
    if (is_placed(axis)) axis = *next++;
  }
  return result;
}

bool Layout::is_dense(const AxisOrder& order) const {
  if (size() == 0) return true;
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const int axis = order[i];
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

std::optional<Layout> Layout::reshaped(const Shape& target) const {
  Layout result{target, row_major_strides(target)};
  if (size() == 0) return result;

  // From the innermost axis outwards, carve each new axis out of a run of evenly spaced elements.
  int axis = rank();
  int64_t run = 1;
  int64_t stride = 1;
  for (size_t i = target.size(); i-- > 0;) {
    while (run % target[i] != 0) {
      --axis;
      if (shape[axis] == 1) continue;
      if (run == 1) stride = strides[axis];
      if (strides[axis] != stride * run) return std::nullopt;
      run *= shape[axis];
    }
    result.strides[i] = stride;
    stride *= target[i];
    run /= target[i];
  }
  return result;
}

Layout Layout::permuted(const std::vector<int>& permutation) const {
  Layout result = *this;
  for (size_t i = 0; i < permutation.size(); ++i) {
    result.shape[i] = shape[permutation[i]];
    result.strides[i] = strides[permutation[i]];
  }
  return result;
}

Layout Layout::broadcast(const Shape& target) const {
  Layout result{target, Strides(target.size(), 0)};
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

}  // namespace pellucid
