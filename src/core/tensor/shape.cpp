#include "core/tensor/shape.h"

#include <algorithm>

#include "core/fail.h"

namespace pellucid {

int64_t element_count(std::span<const int64_t> shape) {
  // Leaves room to multiply by an element's bits without overflow.
  constexpr int64_t kMostElements = int64_t{1} << 52;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail(ErrorKind::kRuntime, "shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) ||
        count > kMostElements) {
      fail(ErrorKind::kRuntime, "shape {} has too many elements", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

Strides row_major_strides(std::span<const int64_t> shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kRuntime, "axis {} is out of range for rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string to_string(std::span<const int64_t> shape) {
  std::string text = "[";
  for (const int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  return text + "]";
}

}  // namespace pellucid
