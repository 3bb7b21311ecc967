#include "support/tensors.h"

#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"

namespace pellucid::test {

Tensor floats(Shape shape, const std::vector<float>& values) {
  return Tensor::of(std::move(shape), values);
}

Tensor integers(const std::vector<int64_t>& values) {
  return Tensor::of({std::ssize(values)}, values);
}

int64_t Random::integer(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(engine_() % (most - least + 1));
}

Tensor Random::tensor(Shape shape, float least, float most) {
  Tensor result(ElementType::kFloat32, std::move(shape));
  for (float& value : result.values<float>()) {
    value = least + (most - least) * static_cast<float>(engine_() >> 8) * 0x1p-24F;
  }
  return result;
}

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << "got " << name_of(actual.type()) << to_string(actual.shape()) << ", expected "
           << name_of(expected.type()) << to_string(expected.shape());
  }
  const std::vector<double> got = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);
  double largest = 0;
  for (const double value : wanted) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.shape())
                                       << " is " << got[i] << ", expected " << wanted[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult fails_with(ErrorKind kind, std::string_view part,
                                    const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() == kind && message.find(part) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "threw kind " << static_cast<int>(error.kind()) << ": " << message;
  }
  return testing::AssertionFailure() << "did not throw";
}

}  // namespace pellucid::test
