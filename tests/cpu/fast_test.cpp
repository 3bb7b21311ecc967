#include "kernels/fast.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>

#include "core/tensor/shape.h"
#include "cpu/cpu_backend.h"
#include "cpu/kernel_test.h"
#include "ops/schema/fused.h"
#include "ops/schema/reference_evaluator.h"
#include "runtime/program.h"

namespace pellucid::test {
namespace {

/// The norm of the difference over that of `expected`.
double error_of(std::span<const float> actual, std::span<const float> expected) {
  double differences = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    differences += std::pow(double{actual[i]} - expected[i], 2);
    squares += std::pow(double{expected[i]}, 2);
  }
  return differences == 0 ? 0 : std::sqrt(differences / squares);
}

/// Runs for each instruction set that has products of 16 bits. They are told that those cost
/// nothing, so that small shapes take them too.
class FastKernelTest : public KernelTest {
 protected:
  FastKernelTest() {
    fast_.relative_cost = -100;
    fast_.least_head_elements = 0;
    kernels_.fast = &fast_;
  }

  Tensor run_fast(const Trial& trial, const std::string& output, int threads = 1,
                  RunRecord* record = nullptr) const {
    const Program program(trial.build(output), make_cpu_backend(kernels_),
                          {.threads = Threads(threads), .precision = Precision::kFast});
    std::vector<const Tensor*> inputs;
    for (const Declaration& input : program.graph().inputs)
      inputs.push_back(&trial.feeds.at(input.name));
    return program.run(inputs, std::vector{0}, record).front();
  }

  void check_fast(const Trial& trial, const std::string& output, double tolerance = 1e-3) const {
    const Tensor expected = evaluate_graph(trial.build(output), trial.feeds).front();
    RunRecord record;
    const Tensor actual = run_fast(trial, output, 1, &record);
    const Arithmetic arithmetic = fast_.uses_float16 ? Arithmetic::kFloat16 : Arithmetic::kInt16;
    ASSERT_EQ(std::ranges::count(*record.tables.front(), arithmetic, &StepInfo::arithmetic), 1);
    ASSERT_LE(error_of(actual.values<float>(), expected.values<float>()), tolerance);
    const Tensor shared = run_fast(trial, output, 3);
    ASSERT_EQ(std::memcmp(shared.data(), actual.data(), actual.byte_size()), 0);
  }

  Tensor product(const Tensor& x, const Tensor& w) {
    Trial trial(random);
    return run_fast(trial, trial.graph.add("MatMul", {trial.input(x), trial.graph.constant(w)}));
  }

 private:
  kernels::Kernels kernels_ = *GetParam().kernels;
  kernels::FastKernels fast_ = *kernels_.fast;
};

TEST_P(FastKernelTest, MatMulOfEveryTileShapeAndTail) {
  const auto multiply = [&](int64_t rows, int64_t depth, int64_t columns) {
    SCOPED_TRACE(to_string(Shape{rows, depth, columns}));
    Trial trial(random);
    const auto y =
        trial.graph.add("MatMul", {trial.input({rows, depth}), trial.constant({depth, columns})});
    check_fast(trial, rows * columns < 200 ? y : trial.add_epilogue(y, {rows, columns}, 1, true),
               2e-3);
  };
  for (int64_t columns = 1; columns <= 6 * lanes() + 1; ++columns) {
    // One long column is read in place, in float32.
    multiply(random.integer(8, 36), random.integer(3, columns == 1 ? 7 : 70), columns);
  }
  for (int64_t vectors = 1; vectors <= 4; ++vectors) {
    for (int64_t rows = 1; rows <= 17; ++rows) multiply(rows, 5, vectors * lanes());
  }
  for (const int64_t depth : {511, 512, 513, 1100}) multiply(7, depth, 2 * lanes() + 3);
  multiply(301, 40, 70);
  multiply(9, 50, 800);
}

TEST_P(FastKernelTest, ARowAloneGivesTheSameBits) {
  for (const int64_t vectors : {7, 8, 9, 10, 16, 17, 33}) {
    const int64_t columns = vectors * lanes() + vectors % 2;
    Tensor x = random.tensor({3, 530});
    const Tensor w = random.tensor({530, columns});
    const Tensor alone = product(Tensor::view(x.type(), {1, 530}, x.data()), w);
    EXPECT_EQ(std::memcmp(alone.data(), product(x, w).data(), alone.byte_size()), 0) << columns;
  }
}

TEST_P(FastKernelTest, SumsOfParallelVectorsDoNotOverflow) {
  for (const int64_t depth : {2, 5, 512, 1024}) {
    Tensor x(ElementType::kFloat32, {2, depth});
    Tensor w(ElementType::kFloat32, {depth, lanes()});
    std::ranges::fill(x.values<float>().first(depth), 0.7F);
    std::ranges::fill(x.values<float>().last(depth), -3e20F);
    std::ranges::fill(w.values<float>(), 0.3F);
    const Tensor y = product(x, w);
    const auto terms = static_cast<float>(depth);
    EXPECT_NEAR(y.values<float>().front() / (0.7F * 0.3F * terms), 1, 2e-3);
    EXPECT_NEAR(y.values<float>().back() / (-3e20F * 0.3F * terms), 1, 2e-3);
  }
}

TEST_P(FastKernelTest, EachRowHasItsOwnScale) {
  const std::vector<float> sizes{1, 0, 1e-28F, 1e-17F, 1e19F, 1e36F, 1e-3F};
  const int64_t rows = std::ssize(sizes) + 2;
  Tensor x = random.tensor({rows, 70});
  const Tensor w = random.tensor({70, 40});
  const std::span<float> values = x.values<float>();
  for (size_t i = 0; i < sizes.size() * 70; ++i) values[i] *= sizes[i / 70];
  values[(rows - 2) * 70 + 69] = NAN;
  values[(rows - 1) * 70 + 3] = -kInfinity;
  Trial trial(random);
  const auto name = trial.graph.add("MatMul", {trial.input(x), trial.graph.constant(w)});
  const Tensor expected = evaluate_graph(trial.build(name), trial.feeds).front();
  const Tensor actual = run_fast(trial, name);
  const auto row = [](const Tensor& y, int64_t r) { return y.values<float>().subspan(r * 40, 40); };
  for (int64_t r = 0; r < rows - 2; ++r)
    EXPECT_LE(error_of(row(actual, r), row(expected, r)), 1e-3) << r;
  EXPECT_TRUE(std::ranges::all_of(row(actual, rows - 2), [](float y) { return std::isnan(y); }));
  EXPECT_TRUE(std::ranges::equal(row(actual, rows - 1), row(expected, rows - 1)));
}

TEST_P(FastKernelTest, SmallFeaturesWithLargeWeightsKeepTheirDigits) {
  Tensor x = random.tensor({9, 64});
  Tensor w = random.tensor({64, 48});
  const auto size = [](int64_t k) { return std::pow(10.0F, static_cast<float>(k % 8 - 3)); };
  for (int64_t i = 0; i < x.size(); ++i) x.values<float>()[i] *= size(i % 64);
  for (int64_t i = 0; i < w.size(); ++i) w.values<float>()[i] /= size(i / 48);
  Trial trial(random);
  check_fast(trial, trial.graph.add("MatMul", {trial.input(x), trial.graph.constant(w)}));
}

TEST_P(FastKernelTest, StacksOfStridedFactors) {
  for (int i = 0; i < 12; ++i) {
    const int64_t depth = random.integer(20, 40);
    const Shape b{i % 2 + 1, depth, random.integer(20, 140)};
    Trial trial(random);
    check_fast(trial,
               trial.graph.add("MatMul", {trial.shuffled_input({2, random.integer(1, 30), depth}),
                                          trial.constant(b)}));
  }
}

TEST_P(FastKernelTest, ConvolutionsOfAnyWindow) {
  for (int64_t i = 0; i < 30; ++i) {
    SCOPED_TRACE(i);
    const int64_t groups = i % 5 == 0 ? 2 : 1;
    const int64_t channels = i % 3 == 0 ? 3 : random.integer(5, 70);
    const int64_t size = random.integer(1, 3);
    const Attributes window{{"strides", std::vector{random.integer(1, 2), random.integer(1, 2)}},
                            {"dilations", std::vector{random.integer(1, 2), random.integer(1, 2)}},
                            {"pads", std::vector<int64_t>{i % 2, 1, 0, i % 3}},
                            {"group", groups}};
    const int64_t filters = random.integer(9, 24);
    const bool is_transposed = i % 4 == 3;
    Trial trial(random);
    const auto x = trial.shuffled_input({2, groups * channels, 7, 8});
    const auto w = trial.constant(is_transposed ? Shape{groups * channels, filters, size, 2}
                                                : Shape{groups * filters, channels, size, 2});
    check_fast(trial, trial.graph.add(is_transposed ? "ConvTranspose" : "Conv", {x, w}, window),
               3e-3);
  }
}

TEST_P(FastKernelTest, TheChoiceOfWinogradsMethodKeepsTheErrorSmall) {
  // With the true costs, small maps take F(2 x 2), and large ones F(4 x 4).
  for (const int64_t size : {6, 16}) {
    Trial trial(random);
    const Graph graph = trial.build(
        trial.graph.add("Conv", {trial.input({1, 64, size, size}), trial.constant({64, 64, 3, 3})},
                        {{"pads", Shape{1, 1, 1, 1}}}));
    const auto run = [&](Precision precision) {
      const Program program(graph, make_cpu_backend(*GetParam().kernels), {.precision = precision});
      return program.run(std::vector<const Tensor*>{&trial.feeds.begin()->second}, std::vector{0})
          .front();
    };
    const Tensor fast = run(Precision::kFast);
    const Tensor full = run(Precision::kFull);
    EXPECT_LE(error_of(fast.values<float>(), full.values<float>()), 2e-3) << size;
  }
}

TEST_P(FastKernelTest, AttentionOverSeveralSlicesOfKeys) {
  for (const int64_t keys : {64, 257, 300}) {
    for (const int64_t is_causal : {0, 1}) {
      const int64_t size = 32 + keys % 7;
      Trial trial(random, 23);
      const auto query = trial.input({1, 2, is_causal == 1 ? keys : 50, size});
      const auto key = trial.input({1, 1, keys, size});
      const auto value = trial.input({1, 1, keys, size + 1});
      check_fast(trial,
                 trial.graph.add("Attention", {query, key, value}, {{"is_causal", is_causal}}),
                 2e-3);
    }
  }
}

std::vector<cpu::InstructionSet> sets_with_fast_kernels() {
  std::vector<cpu::InstructionSet> sets;
  std::ranges::copy_if(cpu::instruction_sets(), std::back_inserter(sets), [](const auto& set) {
    return set.available && set.kernels->fast != nullptr;
  });
  return sets;
}

INSTANTIATE_TEST_SUITE_P(, FastKernelTest, testing::ValuesIn(sets_with_fast_kernels()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(FastKernelTest);

}  // namespace
}  // namespace pellucid::test
