#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// An element, in a type that holds it exactly.
using Scalar = std::variant<bool, int64_t, uint64_t, float, double, std::string>;

struct Range {
  Scalar least;
  Scalar most;
};

struct TensorSummary {
  ElementType type = ElementType::kUndefined;
  Shape shape;
  /// The number of elements, items or entries.
  int64_t size = 0;
  /// Of the numbers other than NaN; absent when there are none.
  std::optional<Range> range;
  int64_t nan_count = 0;
  std::vector<Scalar> first_values;
  /// The first items of a sequence or an optional, or a map's keys and its values.
  std::vector<TensorSummary> first_items;
};

TensorSummary summarize(const Tensor& tensor);

/// The same numbers in a type that C++ has. Any other value stays as it is.
Tensor widened(const Tensor& tensor);

/// A `.npy` file name for each output. Whatever the outputs are called, the names are plain, stay
/// inside a folder, and differ even where the file system ignores case.
std::vector<std::string> output_file_names(const std::vector<std::string>& outputs);

}  // namespace pellucid
