// Weights of 2, 4 and 8 bits.

#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

using enum ElementType;

constexpr const char* kMatMulNBits = "com.microsoft.MatMulNBits";

Tensor random_levels(Random& random, ElementType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  for (std::byte& each : std::span(tensor.data(), tensor.byte_size())) {
    each = static_cast<std::byte>(random.integer(0, (1 << stored_bits_of(type)) - 1));
  }
  return tensor;
}

/// Float32 that a half type may or may not hold.
Tensor random_scales(Random& random, Shape shape, float most = 0.1F) {
  const ElementType held = std::array{kFloat32, kFloat16, kBfloat16}[random.integer(0, 2)];
  return convert(convert(random.tensor(std::move(shape), -most, most), held), kFloat32);
}

struct NBits {
  int64_t depth;
  int64_t columns;
  int64_t bits = 4;
  int64_t block = 32;
  int64_t level = 4;

  int64_t blocks() const { return ceil_div(depth, block); }
  Shape levels() const { return {columns, blocks(), block * bits / 8}; }
  const char* kernel() const { return level == 4 ? "gemm_blocks_int8" : "gemm_blocks"; }

  std::string add(Trial& trial, std::vector<std::string> inputs) const {
    return trial.graph.add(kMatMulNBits, std::move(inputs),
                           {{"K", depth},
                            {"N", columns},
                            {"bits", bits},
                            {"block_size", block},
                            {"accuracy_level", level}});
  }

  /// With any form of zero points.
  std::string add_random(Trial& trial, Random& random, const std::string& a,
                         const std::string& bias = "") const {
    const Tensor zero_points =
        random.coin() ? random_levels(random, kUint8, {columns, ceil_div(blocks() * bits, 8)})
                      : random_scales(random, {columns, blocks()}, 9);
    return add(trial, {a, trial.graph.constant(random_levels(random, kUint8, levels())),
                       trial.graph.constant(random_scales(random, {columns, blocks()})),
                       random.coin() ? trial.graph.constant(zero_points) : "", "", bias});
  }

  /// With one byte for all levels, and scales of 1.
  std::string add_uniform(Trial& trial, const Tensor& a, uint8_t byte) const {
    const std::vector<uint8_t> bytes(element_count(levels()), byte);
    const std::vector<float> ones(columns * blocks(), 1);
    return add(trial, {trial.input(a), trial.graph.constant(Tensor::of(levels(), bytes)),
                       trial.graph.constant(floats({columns, blocks()}, ones))});
  }
};

TEST_P(IntegerKernelTest, MatMulNBitsOfEveryFormAndTail) {
  const auto multiply = [&](int64_t rows, const NBits& b) {
    SCOPED_TRACE(to_string(Shape{rows, b.depth, b.columns, b.bits, b.block, b.level}));
    Trial trial(random);
    const bool has_bias = random.coin();
    const std::string product = b.add_random(trial, random, trial.shuffled_input({rows, b.depth}),
                                             has_bias ? trial.constant({b.columns}) : "");
    const std::string output = trial.add_epilogue(product, {rows, b.columns}, 1, !has_bias);
    trial.fuse_from(product, fused::kPackedWithEpilogue);
    check(trial, output, b.kernel());
  };
  for (const int64_t level : {0, 4}) {
    for (const int64_t bits : {2, 4, 8}) {
      for (const int64_t block : {16, 32, 48, 128}) {
        for (const int64_t rows : {1, 2, 7}) {
          multiply(rows, {random.integer(1, 3 * block), random.integer(1, 70), bits, block, level});
        }
      }
    }
    // Several bands of rows, batches of blocks, and tasks.
    multiply(level == 4 ? 131 : 261, {40, 35, 4, 32, level});
    multiply(5, {600, 100, 4, 32, level});
    multiply(1, {290, 600, 4, 16, level});
  }
}

TEST_P(IntegerKernelTest, TheLargestSumsOfABlockAreExact) {
  for (const int64_t bits : {2, 4, 8}) {
    for (const int64_t rows : {1, 5}) {
      for (const float a : {-127.0F, 127.0F}) {
        Trial trial(random);
        const Tensor x = floats({rows, 128}, std::vector<float>(rows * 128, a));
        const Tensor y = run(trial, NBits{128, 9, bits, 128}.add_uniform(trial, x, 0xFF));
        const auto expected = static_cast<float>(128 * ((1 << (bits - 1)) - 1)) * a;
        for (const float each : y.values<float>()) ASSERT_EQ(each, expected) << bits;
      }
    }
  }
}

TEST_P(IntegerKernelTest, AWeightAtItsZeroPointAddsNothing) {
  for (const int64_t level : {0, 4}) {
    for (const int64_t rows : {1, 5}) {
      Trial trial(random);
      const NBits b{70, 9, 4, 32, level};
      const Tensor y = run(trial, b.add_uniform(trial, random.tensor({rows, 70}), 0x88));
      for (const float each : y.values<float>()) ASSERT_EQ(each, 0);
    }
  }
}

TEST_P(IntegerKernelTest, WhatIsNotFiniteReachesItsOwnRowAlone) {
  for (const int64_t level : {0, 4}) {
    for (const float special : {std::nanf(""), kInfinity, -kInfinity}) {
      for (const int64_t rows : {1, 6}) {
        Tensor x = random.tensor({rows, 70});
        const int64_t place = random.integer(0, x.size() - 1);
        x.values<float>()[place] = special;
        Trial trial(random);
        const Tensor y = run(trial, NBits{70, 9, 4, 32, level}.add_uniform(trial, x, 0x3C));
        for (int64_t i = 0; i < y.size(); ++i) {
          ASSERT_EQ(std::isfinite(y.values<float>()[i]), i / 9 != place / 70);
        }
      }
    }
  }
}

TEST_P(IntegerKernelTest, BlocksOfAnyMagnitudeAreRoundedAsDefined) {
  for (const float size : {0.0F, 1e-42F, 1e-37F, 1e-30F, 1e30F}) {
    Trial trial(random);
    const NBits b{64, 9};
    check(trial, b.add_uniform(trial, random.tensor({3, 64}, -size, size), 0x3C), b.kernel());
  }
}

TEST_P(IntegerKernelTest, ARoundedRowDoesNotDependOnTheOthers) {
  const Tensor x = random.tensor({6, 100});
  const auto first_row = [&](int64_t rows) {
    Random same(1);
    Trial trial(same);
    const float* values = x.values<float>().data();
    const std::string a = trial.input(floats({rows, 100}, {values, values + rows * 100}));
    const Tensor y = run(trial, NBits{100, 21}.add_random(trial, same, a));
    return std::vector(y.values<float>().begin(), y.values<float>().begin() + 21);
  };
  EXPECT_EQ(first_row(1), first_row(6));
}

TEST_P(IntegerKernelTest, DequantizedBlocksOfEveryTypeAndLayout) {
  for (const ElementType type : {kInt2, kUint2, kInt4, kUint4, kInt8, kUint8}) {
    for (const int64_t transposed : {0, 1}) {
      for (const int64_t rows : {1, 5}) {
        const int64_t block = 16 * random.integer(1, 4);
        const int64_t depth = random.integer(2, 150);
        const int64_t columns = random.integer(2, 70);
        const auto shape_of = [&](int64_t count) {
          return transposed != 0 ? Shape{columns, count} : Shape{count, columns};
        };
        const Shape table = shape_of(ceil_div(depth, block));
        Trial trial(random, 25);
        const std::string weights = trial.graph.add(
            "DequantizeLinear",
            {trial.graph.constant(random_levels(random, type, shape_of(depth))),
             trial.graph.constant(random_scales(random, table)),
             random.coin() ? trial.graph.constant(random_levels(random, type, table)) : ""},
            {{"axis", transposed}, {"block_size", block}});
        const std::string product = trial.graph.add(
            "Gemm", {trial.input({rows, depth}), weights, trial.constant({columns})},
            {{"transB", transposed}});
        trial.fuse_from(weights, fused::kPackedGemm);
        check(trial, product, "gemm_blocks");
      }
    }
  }
}

TEST_P(IntegerKernelTest, GatherOfEveryFormOfTable) {
  using Form = std::pair<ElementType, int64_t>;
  for (const auto& [type, bits] :
       {Form{kUint8, 2}, {kUint8, 4}, {kUint8, 8}, {kInt4, 4}, {kUint4, 4}}) {
    for (const int64_t depth : {64, 44}) {
      const int64_t rows = random.integer(1, 40);
      const int64_t per_element = type == kUint8 ? 8 / bits : 1;
      const int64_t blocks = ceil_div(depth, 16);
      const Tensor indices =
          integers({0, rows - 1, -rows, -1, rows, -rows - 1, rows / 2, rows / 3});
      const Tensor zero_points = random_levels(random, type, {rows, ceil_div(blocks, per_element)});
      Trial trial(random);
      const std::string gathered = trial.graph.add(
          "com.microsoft.GatherBlockQuantized",
          {trial.graph.constant(random_levels(random, type, {rows, depth / per_element})),
           trial.input(convert(indices, random.coin() ? kInt32 : kInt64).reshaped({2, 4})),
           trial.graph.constant(random_scales(random, {rows, blocks})),
           random.coin() ? trial.graph.constant(zero_points) : ""},
          {{"bits", bits}, {"block_size", int64_t{16}}});
      check(trial, gathered, "gather_blocks", 0);
    }
  }
}

}  // namespace
}  // namespace pellucid::test
