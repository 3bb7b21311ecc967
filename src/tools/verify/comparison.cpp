#include "tools/verify/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "tools/verify/precision.h"

namespace pellucid {
namespace {

constexpr double kMaskMagnitude = 1e30;

double typical_magnitude(const std::vector<double>& values) {
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (value == 0 || !(std::abs(value) < kMaskMagnitude)) continue;
    sum += std::abs(value);
    ++count;
  }
  return count == 0 ? 0 : sum / count;
}

Comparison compare_floats(const Tensor& expected, const Tensor& actual, double least_normal,
                          double tolerance) {
  const std::vector<double> wanted = to_doubles(expected);
  std::vector<double> errors = to_doubles(actual);
  const double typical = std::max(typical_magnitude(wanted), least_normal);
  double largest_distance = 0;
  for (size_t i = 0; i < errors.size(); ++i) {
    const double distance = distance_between(wanted[i], errors[i]);
    largest_distance = std::max(largest_distance, distance);
    errors[i] = std::isfinite(wanted[i]) ? distance / (std::abs(wanted[i]) + typical) : distance;
  }
  Comparison result = summarize_errors(expected, actual, errors, tolerance);
  result.largest_distance = largest_distance;
  return result;
}

std::vector<double> exact_errors(const Tensor& expected, const Tensor& actual) {
  const size_t width = byte_size_of(expected.type(), 1);
  std::vector<double> errors(expected.size());
  for (int64_t i = 0; i < expected.size(); ++i) {
    const bool is_same =
        expected.type() == ElementType::kString
            ? expected.values<std::string>()[i] == actual.values<std::string>()[i]
            : std::memcmp(expected.data() + i * width, actual.data() + i * width, width) == 0;
    if (!is_same) errors[i] = kInfinity;
  }
  return errors;
}

Scalar element_at(const Tensor& tensor, int64_t position) {
  if (tensor.type() == ElementType::kString) return tensor.values<std::string>()[position];
  Tensor element(tensor.type(), {});
  std::memcpy(element.data(), tensor.data() + position * element.byte_size(), element.byte_size());
  return summarize(element).first_values.front();
}

Shape index_of(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

TensorInfo form_of(const Tensor& value) {
  if (!kContainers.contains(value.type())) return {value.type(), value.shape()};
  const std::span<const Tensor> items = value.items();
  return {value.type(), {value.type() == ElementType::kMap ? items[0].size() : std::ssize(items)}};
}

Comparison compare_items(const Tensor& expected, const Tensor& actual, Tolerance tolerance,
                         Comparison result) {
  const bool is_map = expected.type() == ElementType::kMap;
  for (size_t i = 0; i < expected.items().size(); ++i) {
    Comparison item = compare(expected.items()[i], actual.items()[i], tolerance);
    if (!item.is_comparable()) return item;
    if (item.worst && (!result.worst || item.largest_error > result.largest_error)) {
      if (!is_map) item.worst->index.insert(item.worst->index.begin(), static_cast<int64_t>(i));
      result.worst = std::move(item.worst);
    }
    result.tolerance = std::max(result.tolerance, item.tolerance);
    result.largest_error = std::max(result.largest_error, item.largest_error);
    result.largest_distance = std::max(result.largest_distance, item.largest_distance);
    result.elements += item.elements;
    result.differing += item.differing;
  }
  return result;
}

}  // namespace

Comparison compare(const Tensor& expected, const Tensor& actual, Tolerance tolerance) {
  Comparison result{form_of(expected), form_of(actual)};
  const std::optional<TypePrecision> precision = precision_of(expected.type());
  if (precision) result.tolerance = tolerance.value_or(precision->tolerance);
  if (!result.is_comparable()) {
    result.largest_error = result.largest_distance = kInfinity;
    return result;
  }
  if (kContainers.contains(expected.type())) {
    return compare_items(expected, actual, tolerance, std::move(result));
  }
  if (!kTensorTypes.contains(expected.type())) fail_unsupported_type(expected.type());
  result.elements = expected.size();
  // A growing sequence shares all its earlier items.
  if (expected.data() == actual.data()) return result;

  if (precision) return compare_floats(expected, actual, precision->least_normal, result.tolerance);
  result = summarize_errors(expected, actual, exact_errors(expected, actual), 0);
  result.largest_distance = result.largest_error;
  return result;
}

Comparison summarize_errors(const Tensor& expected, const Tensor& actual,
                            std::span<const double> errors, double tolerance) {
  Comparison result{form_of(expected), form_of(actual), tolerance};
  if (errors.empty()) return result;
  const int64_t worst = std::ranges::max_element(errors) - errors.begin();
  result.largest_error = errors[worst];
  result.elements = expected.size();
  result.differing = std::ranges::count_if(errors, [&](double error) { return error > tolerance; });
  if (result.differing > 0) {
    result.worst = {index_of(worst, expected.shape()), element_at(expected, worst),
                    element_at(actual, worst)};
  }
  return result;
}

double distance_between(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

double typical_magnitude(const Tensor& tensor) {
  return kObjectTypes.contains(tensor.type()) ? 0 : typical_magnitude(to_doubles(tensor));
}

}  // namespace pellucid
