#include "tools/run/deviation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"

namespace pellucid {
namespace {

constexpr double kIncomparable = std::numeric_limits<double>::infinity();
/// Masks use such numbers for infinity, and one of them would hide every error in the norm.
constexpr double kLeastMask = 1e30;
constexpr TypeSet kLabelTypes = Types<int32_t, int64_t, uint32_t, uint64_t, bool>();

std::optional<size_t> class_axis(const Shape& shape) {
  if (shape.size() >= 4 && shape[1] > 1) return 1;
  for (size_t axis = shape.size(); axis-- > (shape.size() > 1 ? 1 : 0);) {
    if (shape[axis] > 1) return axis;
  }
  return std::nullopt;
}

}  // namespace

void Deviation::add(const Tensor& expected, const Tensor& actual) {
  const bool is_object =
      kObjectTypes.contains(expected.type()) || kObjectTypes.contains(actual.type());
  if (expected.shape() != actual.shape() || (is_object && expected.type() != actual.type())) {
    of_difference_ = kIncomparable;
    ++rows_;
  } else if (kContainers.contains(expected.type())) {
    add_items(expected, actual);
  } else if (expected.type() == ElementType::kString) {
    elements_ += expected.size();
    add_labels(expected.values<std::string>(), actual.values<std::string>());
    if (!std::ranges::equal(expected.values<std::string>(), actual.values<std::string>())) {
      of_difference_ = kIncomparable;
    }
  } else if (expected.type() == ElementType::kFloat32 && actual.type() == expected.type()) {
    add_numbers(expected.values<float>(), actual.values<float>());
    add_rows(expected.shape(), expected.values<float>(), actual.values<float>());
  } else {
    const Tensor wanted = convert(expected, ElementType::kFloat64);
    const Tensor found = convert(actual, ElementType::kFloat64);
    add_numbers(wanted.values<double>(), found.values<double>());
    if (kLabelTypes.contains(expected.type())) {
      add_labels(wanted.values<double>(), found.values<double>());
    } else {
      add_rows(wanted.shape(), wanted.values<double>(), found.values<double>());
    }
  }
}

void Deviation::add_items(const Tensor& expected, const Tensor& actual) {
  const std::span<const Tensor> wanted = expected.items();
  const std::span<const Tensor> found = actual.items();
  bool are_paired = wanted.size() == found.size();
  const bool is_map = expected.type() == ElementType::kMap;
  if (is_map) {
    Deviation keys;
    keys.add(wanted[0], found[0]);
    are_paired = keys.error() == 0;
  }
  if (!are_paired) {
    of_difference_ = kIncomparable;
    ++rows_;
    return;
  }
  for (size_t i = is_map ? 1 : 0; i < wanted.size(); ++i) add(wanted[i], found[i]);
}

template <typename T>
void Deviation::add_numbers(std::span<const T> expected, std::span<const T> actual) {
  Deviation sums;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double a = expected[i];
    const double b = actual[i];
    if (!(std::abs(a) < kLeastMask) && (a == b || (std::isnan(a) && std::isnan(b)))) continue;
    ++sums.elements_;
    sums.loses_numbers_ |= std::isfinite(a) && !std::isfinite(b);
    sums.of_difference_ += (a - b) * (a - b);
    sums.of_expected_ += a * a;
    sums.of_actual_ += b * b;
  }
  *this += sums;
}

template <typename T>
void Deviation::add_labels(std::span<const T> expected, std::span<const T> actual) {
  rows_ += std::ssize(expected);
  for (size_t i = 0; i < expected.size(); ++i) agreeing_rows_ += expected[i] == actual[i] ? 1 : 0;
}

template <typename T>
void Deviation::add_rows(const Shape& shape, std::span<const T> expected,
                         std::span<const T> actual) {
  const std::optional<size_t> axis = class_axis(shape);
  if (!axis || expected.empty()) return;
  const int64_t length = shape[*axis];
  const int64_t stride = element_count(std::span(shape).subspan(*axis + 1));
  const int64_t rows = std::ssize(expected) / length;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row / stride * length * stride + row % stride;
    const auto largest_of = [&](std::span<const T> values) {
      int64_t largest = first;
      for (int64_t i = first; i < first + length * stride; i += stride) {
        if (values[i] > values[largest]) largest = i;
      }
      return largest;
    };
    // Where the reference has a tie, either choice agrees with it.
    const int64_t wanted = largest_of(expected);
    const int64_t found = largest_of(actual);
    agreeing_rows_ += found == wanted || expected[found] == expected[wanted] ? 1 : 0;
  }
  rows_ += rows;
}

Deviation& Deviation::operator+=(const Deviation& other) {
  of_difference_ += other.of_difference_;
  of_expected_ += other.of_expected_;
  of_actual_ += other.of_actual_;
  loses_numbers_ |= other.loses_numbers_;
  elements_ += other.elements_;
  rows_ += other.rows_;
  agreeing_rows_ += other.agreeing_rows_;
  return *this;
}

double Deviation::error() const {
  if (of_difference_ == 0) return 0;
  return std::isfinite(of_difference_) ? std::sqrt(of_difference_ / of_expected_) : kIncomparable;
}

double Deviation::cosine() const {
  if (of_difference_ == 0) return 1;
  const double norms = std::sqrt(of_expected_) * std::sqrt(of_actual_);
  if (!std::isfinite(of_difference_) || norms == 0) return 0;
  return std::clamp((of_expected_ + of_actual_ - of_difference_) / (2 * norms), -1.0, 1.0);
}

std::optional<double> Deviation::top1() const {
  if (rows_ == 0) return std::nullopt;
  return static_cast<double>(agreeing_rows_) / static_cast<double>(rows_);
}

}  // namespace pellucid
