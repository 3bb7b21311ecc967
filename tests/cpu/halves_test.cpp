// Float weights that lie in 16 bits.

#include <bit>
#include <cmath>
#include <numeric>

#include "core/numeric/convert.h"
#include "core/numeric/half.h"
#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

using kernels::Storage;

TEST_P(KernelTest, EveryHalfIsWidenedAndNarrowedExactly) {
  const kernels::Kernels& kernels = *GetParam().kernels;
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  for (const Storage storage : {Storage::kFloat16, Storage::kBfloat16}) {
    std::vector<float> wide(all.size());
    kernels.widen(storage, all.data(), std::ssize(all), wide.data());
    for (const uint16_t bits : all) {
      const float value =
          storage == Storage::kFloat16 ? float(Float16{bits}) : float(Bfloat16{bits});
      if (wide[bits] != value && !(std::isnan(value) && std::isnan(wide[bits]))) FAIL() << bits;
    }
    std::vector<uint16_t> narrow(all.size());
    EXPECT_TRUE(kernels.narrow(storage, wide.data(), std::ssize(wide), narrow.data()));
    EXPECT_EQ(narrow, all);
  }
}

TEST_P(KernelTest, OneValueThatAHalfLacksStopsNarrowing) {
  const auto narrows = [&](Storage storage, float value, int64_t place) {
    std::vector<float> values(lanes() + 3, 1);
    values[place] = value;
    std::vector<uint16_t> halves(values.size());
    return GetParam().kernels->narrow(storage, values.data(), std::ssize(values), halves.data());
  };
  for (int64_t place = 0; place < lanes() + 3; ++place) {
    EXPECT_TRUE(narrows(Storage::kBfloat16, 1 + 0x1p-7F, place));
    EXPECT_FALSE(narrows(Storage::kBfloat16, 1 + 0x1p-8F, place));
    for (const float value : {1 + 0x1p-11F, 0x1p16F, 0x1p18F, 0x1p-25F, 0x1.8p-24F, 0x1p-140F}) {
      EXPECT_FALSE(narrows(Storage::kFloat16, value, place)) << value;
    }
  }
}

TEST_P(KernelTest, CastsToAndFromHalves) {
  std::vector<float> values{0,
                            -0.0F,
                            kInfinity,
                            -kInfinity,
                            std::nanf(""),
                            65504,
                            65519.9F,
                            65520,
                            -1e30F,
                            3.4e38F,
                            1e-40F,
                            0x1p-25F,
                            0x1.8p-24F,
                            0x1.ffcp-15F,
                            1 + 0x1p-11F,
                            1 + 0x3p-11F,
                            1 + 0x1p-8F,
                            std::bit_cast<float>(0x7F800001)};
  while (values.size() < 1100) {
    values.push_back(
        std::ldexp(static_cast<float>(random.integer(-99999, 99999)), random.integer(-42, 1)));
  }
  const Tensor x = floats({std::ssize(values)}, values);
  for (const ElementType type : {ElementType::kFloat16, ElementType::kBfloat16}) {
    Trial trial(random);
    const auto halves =
        trial.graph.add("Cast", {trial.input(x)}, {{"to", static_cast<int64_t>(type)}});
    const auto back = trial.graph.add("Cast", {halves}, {{"to", int64_t{1}}});
    check(trial, back, "cast", 0);
  }
}

TEST_P(KernelTest, WeightsOf16BitsGiveTheSumsOfFloat32) {
  const auto multiply = [&](int64_t rows, int64_t depth, int64_t columns) {
    SCOPED_TRACE(to_string(Shape{rows, depth, columns}));
    // Weights that are fed are packed only for several rows.
    Tensor tall = random.tensor({rows + 4, depth});
    const Tensor x = Tensor::view(tall.type(), {rows, depth}, tall.data());
    const int64_t transposed = random.integer(0, 1);
    const Tensor halves =
        convert(random.tensor(transposed != 0 ? Shape{columns, depth} : Shape{depth, columns}),
                random.coin() ? ElementType::kFloat16 : ElementType::kBfloat16);
    const Tensor wide = convert(halves, ElementType::kFloat32);
    const auto product = [&](Trial& trial, const std::string& weights) {
      return run(trial,
                 trial.graph.add("Gemm", {trial.input(x), weights}, {{"transB", transposed}}));
    };
    Trial fed(random);
    Tensor all = run(
        fed, fed.graph.add("Gemm", {fed.input(tall), fed.input(wide)}, {{"transB", transposed}}));
    const Tensor expected = Tensor::view(all.type(), {rows, columns}, all.data());
    Trial constant(random);
    ASSERT_TRUE(is_close(product(constant, constant.graph.constant(wide)), expected, 0));
    Trial cast(random);
    const std::string widened =
        cast.graph.add("Cast", {cast.graph.constant(halves)}, {{"to", int64_t{1}}});
    cast.fuse_from(widened, fused::kPackedGemm);
    ASSERT_TRUE(is_close(product(cast, widened), expected, 0));
  };
  for (int64_t rows = 1; rows <= 14; ++rows) {
    multiply(rows, random.integer(1, 9), random.integer(4, 11) * lanes() + random.integer(0, 2));
  }
  multiply(1, 530, 131);
  multiply(7, 530, 131);
}

}  // namespace
}  // namespace pellucid::test
