#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "pellucid/error.h"
#include "pellucid/tensor.h"

namespace pellucid::test {

Tensor floats(Shape shape, const std::vector<float>& values);
/// A 1-D int64 tensor.
Tensor integers(const std::vector<int64_t>& values);

/// A seeded source of test data.
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  /// Uniform in [least, most].
  int64_t integer(int64_t least, int64_t most);
  bool coin() { return integer(0, 1) == 1; }
  Tensor tensor(Shape shape, float least = -1, float most = 1);

 private:
  std::mt19937 engine_;
};

/// Same type and shape, NaN and infinities in the same places, and every other element within
/// `tolerance` times the largest finite expected magnitude.
testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  double tolerance = 1e-5);

/// Whether `action` throws an Error of this kind whose message contains `part`.
testing::AssertionResult fails_with(ErrorKind kind, std::string_view part,
                                    const std::function<void()>& action);

}  // namespace pellucid::test
