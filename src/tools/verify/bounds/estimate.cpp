#include "tools/verify/bounds/estimate.h"

#include <cmath>
#include <limits>

#include "core/numeric/convert.h"

namespace pellucid {

Estimate Estimate::of(const Tensor& given) {
  const bool is_half = kHalfTypes.kSet.contains(given.type());
  return {given, is_half ? convert(given, ElementType::kFloat32) : given};
}

bool Estimate::is_all_exact() const {
  for (int64_t i = 0; i < std::ssize(radius); ++i) {
    if (!is_exact_at(i)) return false;
  }
  return true;
}

void Estimate::widen(std::span<const double> more) {
  if (more.empty()) return;
  radius.resize(more.size());
  for (size_t i = 0; i < more.size(); ++i) radius[i] += std::isnan(more[i]) ? kInfinity : more[i];
}

void Estimate::widen_by(double fraction, double least) {
  std::vector<double> more = finite_magnitudes(value);
  for (double& each : more) each = each * fraction + least;
  widen(more);
}

std::vector<double> finite_magnitudes(const Tensor& tensor) {
  std::vector<double> values = to_doubles(tensor);
  for (double& value : values) value = std::isfinite(value) ? std::abs(value) : 0;
  return values;
}

Comparison compare(const Estimate& expected, const Tensor& actual, double tolerance) {
  const Tensor& plain = actual.type() == expected.value.type() ? expected.value : expected.held;
  if (!is_numeric(plain.type())) return compare(plain, actual, std::nullopt);
  if (expected.is_certain() || plain.type() != actual.type() || plain.shape() != actual.shape()) {
    return compare(plain, actual, 0);
  }
  const bool is_real = kFloats.kSet.contains(expected.value.type());
  const std::vector<double> centers = to_doubles(expected.value);
  const std::vector<double> rounded = to_doubles(plain);
  std::vector<double> errors = to_doubles(actual);
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double found = errors[i];
    const double distance = distance_between(found, centers[i]);
    const double radius = is_real || !expected.is_exact_at(i) ? expected.radius[i] : 0;
    if (distance_between(found, rounded[i]) == 0 || std::isinf(radius)) {
      errors[i] = 0;
    } else if (distance > radius && tolerance == 0) {
      errors[i] = kInfinity;
    } else {
      errors[i] = distance == 0 ? 0 : tolerance * (distance / radius);
    }
  }
  return summarize_errors(plain, actual, errors, tolerance);
}

Tensor with_exact_elements(const Estimate& expected, const Tensor& actual) {
  if (expected.exact.empty() || !kFloats.kSet.contains(expected.held.type())) return actual;
  const std::vector<double> wanted = to_doubles(expected.value);
  std::vector<double> values = to_doubles(actual);
  for (size_t i = 0; i < values.size(); ++i) {
    if (expected.exact[i]) values[i] = wanted[i];
  }
  return convert(Tensor::of(actual.shape(), values), actual.type());
}

}  // namespace pellucid
