#pragma once

// Moves runs of elements of any tensor type, strings included.

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// Copies `count` elements from position `from` of `source` to position `to` of `target`, which has
/// the same type.
inline void copy_elements(const Tensor& source, int64_t from, Tensor& target, int64_t to,
                          int64_t count) {
  if (source.type() == ElementType::kString) {
    std::copy_n(source.values<std::string>().begin() + from, count,
                target.values<std::string>().begin() + to);
  } else {
    const size_t width = byte_size_of(source.type(), 1);
    std::copy_n(source.data() + from * width, count * width, target.data() + to * width);
  }
}

/// `count` elements from position `from` of a tensor of numbers.
inline std::vector<double> doubles_at(const Tensor& source, int64_t from, int64_t count) {
  Tensor part(source.type(), {count});
  copy_elements(source, from, part, 0, count);
  return to_doubles(part);
}

}  // namespace pellucid
