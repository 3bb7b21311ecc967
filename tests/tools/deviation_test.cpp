#include "tools/run/deviation.h"

#include <cmath>
#include <limits>

#include "core/numeric/convert.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

constexpr float kInfinite = std::numeric_limits<float>::infinity();
constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

Deviation deviation_of(const Tensor& expected, const Tensor& actual) {
  Deviation deviation;
  deviation.add(expected, actual);
  return deviation;
}

TEST(Deviation, SamplesCountAsOneVector) {
  Deviation deviation = deviation_of(floats({1, 2}, {3, 0}), floats({1, 2}, {3, 4}));
  deviation.add(floats({2, 2}, {0, 4, 0, 0}), floats({2, 2}, {0, 4, 0, 0}));
  EXPECT_DOUBLE_EQ(deviation.error(), 4.0 / 5);
  EXPECT_DOUBLE_EQ(deviation.cosine(), 25 / (5 * std::sqrt(41.0)));
  EXPECT_EQ(deviation.top1(), 2.0 / 3);
}

TEST(Deviation, MasksAndEqualNonFiniteValuesHideNothing) {
  const float mask = std::numeric_limits<float>::lowest();
  const Deviation deviation = deviation_of(floats({4}, {2, mask, -kInfinite, kNotANumber}),
                                           floats({4}, {3, mask, -kInfinite, kNotANumber}));
  EXPECT_DOUBLE_EQ(deviation.error(), 0.5);
}

TEST(Deviation, IsInfiniteForWhatCannotBeCompared) {
  const Tensor ones = floats({2}, {1, 1});
  for (const Tensor& other : {floats({2}, {1, kNotANumber}), floats({2}, {1, kInfinite}),
                              floats({1, 2}, {1, 1}), Tensor::sequence({ones})}) {
    for (const Deviation& deviation : {deviation_of(ones, other), deviation_of(other, ones)}) {
      EXPECT_EQ(deviation.error(), kInfinite);
      EXPECT_EQ(deviation.cosine(), 0);
    }
  }
  const Tensor zeros = floats({2}, {0, 0});
  EXPECT_EQ(deviation_of(zeros, ones).error(), kInfinite);
  EXPECT_EQ(deviation_of(zeros, zeros).error(), 0);
  EXPECT_EQ(deviation_of(zeros, zeros).cosine(), 1);
}

TEST(Deviation, TopOneFindsTheClasses) {
  const auto top1 = [](const Shape& shape) {
    return deviation_of(floats(shape, {1, 2, 3, 4}), floats(shape, {2, 1, 3, 4})).top1();
  };
  EXPECT_EQ(top1({4}), 1);
  EXPECT_EQ(top1({2, 2}), 0.5);
  EXPECT_EQ(top1({2, 2, 1}), 0.5);
  EXPECT_EQ(top1({1, 2, 1, 2}), 1);
  EXPECT_EQ(top1({4, 1}), std::nullopt);
  EXPECT_EQ(deviation_of(floats({2}, {1, 1}), floats({2}, {1, 2})).top1(), 1);
  EXPECT_EQ(deviation_of(integers({7, 8, 9, 9}), integers({7, 0, 9, 9})).top1(), 0.75);
}

TEST(Deviation, LooksThroughTypesAndContainers) {
  const Tensor expected = floats({2}, {3, 4});
  const Tensor actual = floats({2}, {3, 2});
  EXPECT_DOUBLE_EQ(deviation_of(expected, convert(actual, ElementType::kFloat16)).error(), 0.4);
  const auto scores = [](const Tensor& values, int64_t key = 20) {
    return Tensor::sequence({Tensor::map(integers({10, key}), values)});
  };
  EXPECT_DOUBLE_EQ(deviation_of(scores(expected), scores(actual)).error(), 0.4);
  EXPECT_EQ(deviation_of(scores(expected), scores(actual)).top1(), 0);
  EXPECT_EQ(deviation_of(scores(expected), scores(expected, 30)).error(), kInfinite);
}

}  // namespace
}  // namespace pellucid::test
