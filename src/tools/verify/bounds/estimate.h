#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor/element_types.h"
#include "tools/verify/comparison.h"

namespace pellucid {

/// A value by the reference evaluator, and how far from it rounding may take each element.
struct Estimate {
  /// A value that is given, and so is certain.
  static Estimate of(const Tensor& given);

  /// In the type that the model has for it.
  Tensor held;
  /// The same, but for a half type: then it is float32, and not rounded to that type.
  Tensor value;
  /// The distance allowed from each element of `value`. Empty when none is.
  std::vector<double> radius;
  /// The elements that the plain formula computes without any rounding. Empty when there are none.
  std::vector<bool> exact;
  /// Whether the radius allows for a step to the next quantized or half value.
  bool is_coarse = false;
  /// Whether arithmetic may read `held` in the place of `value`.
  bool may_be_read_rounded = false;

  bool is_certain() const { return radius.empty(); }
  double radius_at(int64_t i) const { return radius.empty() ? 0 : radius[i]; }
  bool is_exact_at(int64_t i) const { return radius_at(i) == 0 || (!exact.empty() && exact[i]); }
  bool is_all_exact() const;

  /// Adds `more` to the radius. NaN there means that nothing is known.
  void widen(std::span<const double> more);
  /// Adds this fraction of each finite element's magnitude, and `least`.
  void widen_by(double fraction, double least = 0);
};

/// A node's inputs, with null for those that are left out.
using Estimates = std::span<const Estimate* const>;

/// Whether the type's elements are numbers or truth values.
inline bool is_numeric(ElementType type) { return (kNarrowTypes | kRunnableTypes).contains(type); }

/// The magnitudes of the elements, with 0 for those that are not finite.
std::vector<double> finite_magnitudes(const Tensor& tensor);

/// An element at the edge of its radius has the error `tolerance`, with which that was worked out.
Comparison compare(const Estimate& expected, const Tensor& actual, double tolerance);

/// `actual` with the exact elements of `expected`.
Tensor with_exact_elements(const Estimate& expected, const Tensor& actual);

}  // namespace pellucid
