#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "pellucid/tensor.h"
#include "profile/run_record.h"
#include "tools/run/outputs.h"

namespace pellucid {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The largest error that still counts as rounding. None stands for each type's default.
using Tolerance = std::optional<double>;

/// For whole outputs.
inline constexpr double kDefaultTolerance = 2e-4;
/// For one step, relative to the size of each element's terms.
inline constexpr double kStepTolerance = 4e-5;
/// The same where the sums themselves do not round, being of integers or in float64.
inline constexpr double kExactSumTolerance = kStepTolerance / 16;

struct ElementPair {
  Shape index;
  Scalar expected;
  Scalar actual;
};

/// How far a tensor is from the one expected.
///
/// An element's error is |actual - expected| / (|expected| + typical_magnitude(expected)): a sum
/// that comes out near zero carries the rounding of its terms. The error is infinite for integers
/// and strings that differ, and for a NaN or an infinity that the other tensor does not have in
/// that place.
///
/// Containers are compared item by item. Their shape here is their length, and an index starts with
/// the position of the item. Where two items cannot be compared, this tells of those alone.
struct Comparison {
  TensorInfo expected;
  TensorInfo actual;
  double tolerance = 0;
  double largest_error = 0;
  /// The largest |actual - expected|; infinite wherever the error is.
  double largest_distance = 0;
  int64_t elements = 0;
  /// The number of elements whose error exceeds the tolerance.
  int64_t differing = 0;
  /// The first element that has the largest error, if any differs.
  std::optional<ElementPair> worst;

  /// Unless type and shape are the same, no elements are compared.
  bool is_comparable() const {
    return expected.type == actual.type && expected.shape == actual.shape;
  }
  bool agrees() const { return is_comparable() && differing == 0; }
};

Comparison compare(const Tensor& expected, const Tensor& actual, Tolerance tolerance);

/// For tensors of one type and shape whose errors are measured in another way. Sets no distance.
Comparison summarize_errors(const Tensor& expected, const Tensor& actual,
                            std::span<const double> errors, double tolerance);

/// Infinite where only one of them is NaN.
double distance_between(double a, double b);

/// The mean magnitude of the elements, without zeros, NaN, infinities and the huge numbers that
/// masks use in place of infinity. 0 if that leaves none.
double typical_magnitude(const Tensor& tensor);

}  // namespace pellucid
