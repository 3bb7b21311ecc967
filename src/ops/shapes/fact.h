#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ops/shapes/dim.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// What is known of a value without running the model.
struct Fact {
  ElementType type = ElementType::kUndefined;
  /// Absent when the rank is unknown.
  std::optional<Dims> dims;
  /// The value itself.
  std::optional<Tensor> value;
  /// The elements of a small integer tensor that is known only in part, such as a Shape's result.
  std::optional<Dims> elements;
  /// What holds for every item of a sequence or an optional, which itself has rank 0. May be null.
  std::shared_ptr<const Fact> item;

  static Fact of(ElementType type, std::span<const int64_t> shape);
  static Fact of(const Tensor& value);
  static Fact container(ElementType type, const Fact& item);

  /// Requires `dims`.
  int rank() const { return static_cast<int>(dims.value().size()); }
  /// Whether the type and every size are known.
  bool is_concrete() const;
  /// Requires is_concrete().
  Shape shape() const;
};

Dims to_dims(std::span<const int64_t> numbers);
/// Nothing unless every one is a number.
std::optional<Shape> to_numbers(std::span<const Dim> dims);
Dim product(std::span<const Dim> dims);
/// "[1, ?, 224]".
std::string to_string(std::span<const Dim> dims);

/// The elements of an integer tensor from `value` or `elements`; unknown ones when only a small
/// size is known; otherwise nothing.
std::optional<Dims> known_elements(const Fact& fact);

}  // namespace pellucid
