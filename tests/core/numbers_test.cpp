#include <cmath>
#include <limits>

#include "core/numeric/convert.h"
#include "core/numeric/half.h"
#include "core/system/memory.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

using enum ElementType;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TEST(Half, KnownEncodings) {
  EXPECT_EQ(Float16::from(1).bits, 0x3C00);
  EXPECT_EQ(Float16::from(-0.0).bits, 0x8000);
  EXPECT_EQ(Float16::from(0x1p-24).bits, 0x0001);
  EXPECT_EQ(Float16::from(65519.9).bits, 0x7BFF);
  EXPECT_EQ(Float16::from(65520).bits, 0x7C00);
  EXPECT_EQ(Float16::from(-1e300).bits, 0xFC00);
  EXPECT_EQ(Float16::from(1e-300).bits, 0);
  EXPECT_EQ(Bfloat16::from(-1).bits, 0xBF80);
  EXPECT_EQ(Bfloat16::from(std::numeric_limits<float>::max()).bits, 0x7F80);
  EXPECT_TRUE(std::isnan(static_cast<float>(Float16::from(kNan))));
  EXPECT_TRUE(std::isnan(static_cast<float>(Bfloat16::from(kNan))));
  EXPECT_EQ(static_cast<float>(Float16{0xFC00}), -kInfinity);
}

template <typename Half>
void check_rounding_between_all_neighbours() {
  const uint16_t largest = Half::from(kInfinity).bits - 1;
  for (uint16_t low = 0; low < largest; ++low) {
    const uint16_t high = low + 1;
    const double value = static_cast<float>(Half{low});
    const double middle = (value + static_cast<float>(Half{high})) / 2;
    ASSERT_EQ(Half::from(value).bits, low);
    ASSERT_EQ(Half::from(-value).bits, low | 0x8000);
    ASSERT_EQ(Half::from(middle).bits, low % 2 == 0 ? low : high);
    // These two would fail if the value were rounded to float on the way.
    ASSERT_EQ(Half::from(std::nextafter(middle, 0)).bits, low);
    ASSERT_EQ(Half::from(std::nextafter(middle, kInfinity)).bits, high);
  }
}

TEST(Half, Float16RoundsToNearestEven) { check_rounding_between_all_neighbours<Float16>(); }

TEST(Half, Bfloat16RoundsToNearestEven) { check_rounding_between_all_neighbours<Bfloat16>(); }

TEST(Convert, FloatsAreTruncatedAndSaturate) {
  const Tensor values = floats({6}, {1.9F, -1.9F, 300, -kInfinity, 0x1p63F, kNan});
  const auto as = [&](ElementType type) { return to_integers(convert(values, type)); };
  EXPECT_EQ(as(kInt8), (std::vector<int64_t>{1, -1, 127, -128, 127, 0}));
  EXPECT_EQ(as(kUint8), (std::vector<int64_t>{1, 0, 255, 0, 255, 0}));
  EXPECT_EQ(as(kInt64), (std::vector<int64_t>{1, -1, 300, INT64_MIN, INT64_MAX, 0}));
}

TEST(Convert, IntegersWrap) {
  EXPECT_EQ(to_integers(convert(integers({200, -129}), kInt8)), (std::vector<int64_t>{-56, 127}));
}

TEST(Convert, OnlyZeroIsFalse) {
  const Tensor values = floats({4}, {0, -0.0F, 0.25F, kNan});
  EXPECT_EQ(to_integers(convert(values, kBool)), (std::vector<int64_t>{0, 0, 1, 1}));
  EXPECT_EQ(to_integers(convert(integers({256}), kBool)), std::vector<int64_t>{1});
}

TEST(Convert, NarrowTypesSaturate) {
  const Tensor values = floats({4}, {2.5F, -3.5F, 1e6F, -kInfinity});
  const auto as = [&](ElementType type) { return to_doubles(convert(values, type)); };
  EXPECT_EQ(as(kInt4), (std::vector<double>{2, -4, 7, -8}));
  EXPECT_EQ(as(kUint4), (std::vector<double>{2, 0, 15, 0}));
  EXPECT_EQ(as(kFloat8E5M2), (std::vector<double>{2.5, -3.5, 57344, -57344}));
}

TEST(Convert, RefusesStrings) {
  EXPECT_TRUE(fails_with(ErrorKind::kUnsupported, "string",
                         [] { convert(Tensor(kString, {1}), kFloat32); }));
}

TEST(ElementTypes, NarrowElementsTakeAByte) {
  EXPECT_EQ(byte_size_of(kInt4, 3), 3);
  EXPECT_EQ(byte_size_of(kUint2, 5), 5);
  EXPECT_EQ(stored_bits_of(kUint2), 2);
  EXPECT_EQ(byte_size_of(kComplex128, 2), 32);
}

TEST(Shape, CountsElementsWithoutOverflow) {
  EXPECT_EQ(element_count(Shape{}), 1);
  EXPECT_EQ(element_count(Shape{3, 0, 5}), 0);
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "negative", [] { element_count(Shape{2, -1}); }));
  // Strides would overflow even though there are no elements.
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "too many",
                         [] { element_count(Shape{0, int64_t{1} << 32, int64_t{1} << 32}); }));
}

TEST(Shape, NormalizesAxes) {
  EXPECT_EQ(normalize_axis(-3, 3), 0);
  EXPECT_EQ(normalize_axis(2, 3), 2);
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "axis 3", [] { normalize_axis(3, 3); }));
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "axis -4", [] { normalize_axis(-4, 3); }));
}

TEST(Tensor, ReshapingSharesAndCloningCopies) {
  Tensor tensor = floats({2}, {1, 2});
  const Tensor reshaped = tensor.reshaped({2, 1});
  const Tensor clone = tensor.clone();
  tensor.values<float>()[0] = 5;
  EXPECT_EQ(reshaped.values<float>()[0], 5);
  EXPECT_EQ(clone.values<float>()[0], 1);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(clone.data()) % kAlignment, 0);
}

TEST(Tensor, ChecksTypeAndSize) {
  const Tensor tensor = floats({2}, {1, 2});
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "int64", [&] { tensor.values<int64_t>(); }));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "[3]", [&] { tensor.reshaped({3}); }));
}

}  // namespace
}  // namespace pellucid::test
