#include <algorithm>
#include <cmath>

#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"

namespace pellucid::test {
namespace {

/// AVX2 with its paired GEMM, also where that would not be the faster.
std::vector<cpu::InstructionSet> pairing_sets() {
  std::vector<cpu::InstructionSet> sets;
#if defined(__x86_64__)
  for (cpu::InstructionSet set : cpu::instruction_sets()) {
    set.kernels = &kernels::avx2::kKernels;
    if (set.available && set.name == "avx2") sets.push_back(set);
  }
#endif
  return sets;
}

constexpr int64_t kRows = 52;
constexpr int64_t kDepth = 160;
constexpr int64_t kColumns = 272;

class PairedTest : public KernelTest {
 protected:
  bool is_paired(const Trial& trial, const std::string& output, bool tune = true) const {
    RunRecord record;
    run(trial, output, 1, tune, &record);
    return std::ranges::any_of(*record.tables.front(), [](const StepInfo& step) {
      return 10 * step.executed_flops < 9 * step.flops;
    });
  }

  /// a b, which must be paired as `pairs` says, and right to within 1e-6 of each result's own
  /// terms.
  Tensor multiply(bool pairs = true) {
    Trial trial(random);
    const auto product = trial.graph.add("MatMul", {trial.input(a), trial.graph.constant(b)});
    EXPECT_EQ(is_paired(trial, product), pairs);
    Tensor result = run(trial, product);
    int wrong = 0;
    for (int64_t i = 0; i < kRows * kColumns; ++i) {
      double sum = 0;
      double terms = 0;
      for (int64_t k = 0; k < kDepth; ++k) {
        const double term = double{x(i / kColumns, k)} * double{w(k, i % kColumns)};
        sum += term;
        terms += std::abs(term);
      }
      const double actual = result.values<float>()[i];
      const bool is_right = std::isnan(sum)   ? std::isnan(actual)
                            : std::isinf(sum) ? actual == sum
                                              : std::abs(actual - sum) <= 1e-6 * terms;
      wrong += is_right ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0);
    return result;
  }

  float& x(int64_t row, int64_t k) { return a.values<float>()[row * kDepth + k]; }
  float& w(int64_t k, int64_t column) { return b.values<float>()[k * kColumns + column]; }
  float power_of_ten(int64_t most) {
    return std::pow(10.0F, static_cast<float>(random.integer(-most, most)));
  }

  Tensor a = random.tensor({kRows, kDepth});
  Tensor b = random.tensor({kDepth, kColumns});
};

TEST_P(PairedTest, EveryTileShapeAndTail) {
  for (const Shape& size : std::vector<Shape>{{40, 256, 256},
                                              {41, 203, 257},
                                              {42, 769, 200},
                                              {43, 1540, 216},
                                              {44, 130, 409},
                                              {301, 100, 230}}) {
    SCOPED_TRACE(to_string(size));
    Trial trial(random);
    const float most = 4 / std::sqrt(static_cast<float>(size[1]));
    Tensor left = random.tensor({size[0], size[1]}, -most, most);
    // Rows for the plain method lie among the others.
    for (int64_t row = 1; row < size[0]; row += size[0] > 100 ? 2 : 50) {
      left.values<float>()[row * size[1]] = 20 * most;
    }
    const auto product =
        trial.graph.add("MatMul", {trial.input(left), trial.constant({size[1], size[2]})});
    EXPECT_TRUE(is_paired(trial, product));
    check(trial, trial.add_epilogue(product, {size[0], size[2]}, 1, true), "gemm");
  }
}

TEST_P(PairedTest, StacksAndConvolutions) {
  Trial stack(random);
  const auto products =
      stack.graph.add("MatMul", {stack.input({2, 60, 150}), stack.constant({2, 150, 256})});
  EXPECT_TRUE(is_paired(stack, products));
  check(stack, products, "gemm");

  Trial groups(random);
  const auto conv =
      groups.graph.add("Conv", {groups.input({1, 70, 15, 17}), groups.constant({384, 35, 2, 2})},
                       {{"group", int64_t{2}}, {"pads", std::vector<int64_t>{1, 0, 0, 1}}});
  EXPECT_TRUE(is_paired(groups, conv));
  EXPECT_FALSE(is_paired(groups, conv, false));
  check(groups, conv, "conv_grouped");
}

TEST_P(PairedTest, RowsColumnsAndFeaturesOfAnySizeKeepTheirDigits) {
  for (int64_t row = 0; row < kRows; ++row) {
    const float size = power_of_ten(12);
    for (int64_t k = 0; k < kDepth; ++k) x(row, k) *= size;
  }
  multiply();
  for (int64_t column = 0; column < kColumns; ++column) {
    const float size = power_of_ten(5);
    for (int64_t k = 0; k < kDepth; ++k) w(k, column) *= size;
  }
  multiply();
  for (int64_t k = 0; k < kDepth; ++k) {
    const float size = power_of_ten(4);
    for (int64_t row = 0; row < kRows; ++row) x(row, k) *= size;
    for (int64_t column = 0; column < kColumns; ++column) w(k, column) /= size;
  }
  multiply();
}

TEST_P(PairedTest, ARowDisturbsNoOther) {
  const Tensor before = multiply();
  x(0, 3) = kInfinity;
  x(1, 4) = std::nanf("");
  x(2, 5) = -3e38F;
  for (int64_t k = 0; k < kDepth; ++k) x(3, k) = 0;
  for (int64_t k = 0; k < kDepth; ++k) x(4, k) = k == 9 ? 1 : 0;
  const Tensor after = multiply();
  EXPECT_TRUE(std::ranges::equal(after.values<float>().subspan(5 * kColumns),
                                 before.values<float>().subspan(5 * kColumns)));
  EXPECT_TRUE(std::ranges::equal(after.values<float>().subspan(4 * kColumns, kColumns),
                                 b.values<float>().subspan(9 * kColumns, kColumns)));
}

TEST_P(PairedTest, ZeroWeightsHideAnyValue) {
  // A feature that no column reads, a column of zeros, and one that is blind to twelve features.
  for (int64_t column = 0; column < kColumns; ++column) w(20, column) = 0;
  for (int64_t k = 0; k < kDepth; ++k) w(k, 7) = 0;
  for (int64_t k = 0; k < 12; ++k) w(k, 40) = 0;
  for (int64_t row = 0; row < kRows; ++row) {
    x(row, 20) = 1e30F;
    for (int64_t k = 0; k < 12; ++k) x(row, k) *= 1e8F;
  }
  multiply();
}

TEST_P(PairedTest, AColumnThatCountsIsExact) {
  for (float& value : a.values<float>()) value = std::round(9 * value);
  for (int64_t k = 0; k < kDepth; ++k) w(k, 33) = 1;
  const Tensor result = multiply();
  for (int64_t row = 0; row < kRows; ++row) {
    const float count = result.values<float>()[row * kColumns + 33];
    EXPECT_EQ(count, std::round(count));
  }
}

TEST_P(PairedTest, EqualColumnsTie) {
  for (int64_t k = 0; k < kDepth; ++k) w(k, 9) = w(k, 0);
  const Tensor result = multiply(false);
  for (int64_t row = 0; row < kRows; ++row) {
    EXPECT_EQ(result.values<float>()[row * kColumns + 9], result.values<float>()[row * kColumns]);
  }
}

TEST_P(PairedTest, AColumnInTheLastPanelMayBeATwin) {
  constexpr int64_t kWidth = kColumns + 8;
  Tensor weights = random.tensor({kDepth, kWidth});
  for (const bool has_twins : {false, true}) {
    Trial trial(random);
    const auto product = trial.graph.add("MatMul", {trial.input(a), trial.graph.constant(weights)});
    EXPECT_EQ(is_paired(trial, product), !has_twins);
    for (int64_t k = 1; k <= kDepth; ++k) {
      weights.values<float>()[k * kWidth - 1] = weights.values<float>()[(k - 1) * kWidth + 3];
    }
  }
}

TEST_P(PairedTest, AFewLargeWeightsCostTheOthersNoDigits) {
  for (float& value : a.values<float>()) value = std::max(value - 0.6F, 0.0F);
  for (const float small : {1e-3F, 1e-5F}) {
    b = random.tensor({kDepth, kColumns}, small / 2, small);
    for (int64_t column = 0; column < kColumns; ++column) w(column % kDepth, column) += 1;
    multiply(false);
  }
}

TEST_P(PairedTest, BlocksOfSmallWeightsKeepTheirDigits) {
  for (int64_t k = 0; k < kDepth; ++k) {
    for (int64_t column = 0; column < kColumns; ++column) {
      if ((2 * k < kDepth) != (2 * column < kColumns)) w(k, column) *= 1e-3F;
    }
    for (int64_t row = 0; row < kRows && 2 * k < kDepth; ++row) x(row, k) *= 1e-3F;
  }
  multiply(false);
}

TEST_P(PairedTest, WeightsThatAreNotFiniteTakeThePlainMethod) {
  w(3, 3) = kInfinity;
  multiply(false);
}

INSTANTIATE_TEST_SUITE_P(, PairedTest, testing::ValuesIn(pairing_sets()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(PairedTest);

}  // namespace
}  // namespace pellucid::test
