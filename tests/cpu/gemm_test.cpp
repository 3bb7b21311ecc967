#include <algorithm>
#include <cmath>

#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

TEST_P(KernelTest, MatMulOfEveryTileShapeAndTail) {
  const auto multiply = [&](int64_t rows, int64_t depth, int64_t columns) {
    SCOPED_TRACE(to_string(Shape{rows, depth, columns}));
    Trial trial(random);
    const auto product =
        trial.graph.add("MatMul", {trial.input({rows, depth}), trial.constant({depth, columns})});
    check(trial, trial.add_epilogue(product, {rows, columns}, 1, true), "gemm");
  };
  for (int64_t columns = 1; columns <= 6 * lanes() + 1; ++columns) {
    multiply(random.integer(1, 20), random.integer(1, 9), columns);
  }
  for (int64_t vectors = 1; vectors <= 4; ++vectors) {
    for (int64_t rows = 1; rows <= 17; ++rows) multiply(rows, 3, vectors * lanes());
  }
  for (const int64_t depth : {255, 256, 257, 512, 513, 1100}) multiply(7, depth, 2 * lanes() + 3);
  multiply(301, 90, 70);
  multiply(40, 300, 333);
  multiply(1, 700, 500);
  for (int64_t vectors = 7; vectors <= 11; ++vectors) {
    for (const int64_t extra : {0, 1}) multiply(1, 520, vectors * lanes() + extra);
  }
}

TEST_P(KernelTest, MatMulOfStacksVectorsAndStridedFactors) {
  for (int i = 0; i < 80; ++i) {
    const int64_t depth = random.integer(1, 12);
    Shape a{random.integer(1, 9), depth};
    Shape b{depth, random.integer(1, 40)};
    Shape batch{random.integer(1, 3), random.integer(1, 3)};
    for (Shape* side : {&a, &b}) {
      const int64_t extra = random.integer(-1, 2);
      if (extra < 0) *side = {depth};
      for (int64_t k = 0; k < extra; ++k) side->insert(side->begin(), random.coin() ? batch[k] : 1);
    }
    SCOPED_TRACE(to_string(a) + to_string(b));
    Trial trial(random);
    check(trial,
          trial.graph.add("MatMul", {trial.shuffled_input(a),
                                     random.coin() ? trial.shuffled_input(b) : trial.constant(b)}),
          "gemm|gemv");
  }
}

TEST_P(KernelTest, AChangingFactorIsPackedInBands) {
  for (const int64_t columns : {int64_t{5}, 2 * lanes(), 7 * lanes() + 3, int64_t{333}}) {
    const int64_t depth = 9000 / columns + 3;
    SCOPED_TRACE(columns);
    Trial trial(random);
    const float size = 2 / std::sqrt(static_cast<float>(depth));
    const auto a = trial.input(random.tensor({2, 5, depth}, -size, size));
    check(trial, trial.graph.add("MatMul", {a, trial.input({2, depth, columns})}), "gemm");
  }
}

TEST_P(KernelTest, AFactorThatMeetsFewRowsIsReadInPlace) {
  for (int i = 0; i < 24; ++i) {
    const int64_t rows = 1 + i % 4;
    const int64_t depth = i < 2 ? 8300 : i % 5 == 0 ? 1030 : 16 + i;
    const int64_t columns = i == 6 ? 4200 : i % 7 == 3 ? 1100 : 16 + 3 * i;
    SCOPED_TRACE(to_string(Shape{rows, depth, columns}));
    Trial trial(random);
    const float size = 2 / std::sqrt(static_cast<float>(depth));
    const auto a = trial.input(random.tensor({rows, depth}, -size, size));
    const auto b = i % 2 == 0 ? trial.input({depth, columns})
                              : trial.graph.add("Transpose", {trial.input({columns, depth})});
    check(trial, trial.add_epilogue(trial.graph.add("MatMul", {a, b}), {rows, columns}, 1, true),
          "gemv");
  }
  Trial stacks(random);
  check(stacks,
        stacks.graph.add("MatMul", {stacks.input({2, 3, 1, 40}), stacks.input({3, 40, 33})}),
        "gemv");
}

TEST_P(KernelTest, OneColumnIsAProductForEachRow) {
  for (int i = 0; i < 12; ++i) {
    const Shape a{i == 0 ? 2100 : 16 + i, 16 + 5 * i};
    Trial trial(random);
    const auto left =
        i % 3 == 0 ? trial.graph.add("Transpose", {trial.input({a[1], a[0]})}) : trial.input(a);
    const auto product = trial.graph.add(
        "MatMul", {left, i % 2 == 0 ? trial.input({a[1], 1}) : trial.constant({a[1], 1})});
    check(trial, trial.add_epilogue(product, {a[0], 1}, 1, true), "gemv");
  }
  Trial stack(random);
  check(stack, stack.graph.add("MatMul", {stack.input({2, 5, 40}), stack.constant({40})}), "gemv");
}

TEST_P(KernelTest, GemmWithEveryAttribute) {
  for (int i = 0; i < 60; ++i) {
    const int64_t m = random.integer(1, 9);
    const int64_t k = random.integer(1, 20);
    const int64_t n = random.integer(1, 40);
    const bool trans_a = random.coin();
    const bool trans_b = random.coin();
    const Shape b = trans_b ? Shape{n, k} : Shape{k, n};
    Trial trial(random);
    std::vector<std::string> inputs{trial.input(trans_a ? Shape{k, m} : Shape{m, k}),
                                    random.coin() ? trial.input(b) : trial.constant(b)};
    const std::vector<Shape> addends{{}, {n}, {1, n}, {m, 1}, {m, n}};
    if (i % 6 < 5) inputs.push_back(trial.input(addends[i % 6]));
    check(trial,
          trial.graph.add("Gemm", inputs,
                          {{"transA", int64_t{trans_a}},
                           {"transB", int64_t{trans_b}},
                           {"alpha", random.coin() ? 1 : 0.3F},
                           {"beta", random.coin() ? 1 : -2.0F}}),
          "gemm|gemv");
  }
}

TEST_P(KernelTest, AResidualThatIsAlsoAFactorIsNotOverwritten) {
  Trial trial(random);
  const auto x = trial.graph.add("Neg", {trial.input({9, 80})});
  const auto sum = trial.graph.add("Gemm", {x, trial.constant({80, 80}), x});
  check(trial, trial.graph.add("Neg", {sum}), "elementwise");
}

TEST_P(KernelTest, AResidualMayBeOverwrittenAcrossSlicesOfDepth) {
  Trial trial(random);
  const auto residual = trial.graph.add("Neg", {trial.input({9, 40})});
  const auto sum =
      trial.graph.add("Gemm", {trial.input({9, 1200}), trial.constant({1200, 40}), residual});
  check(trial, trial.graph.add("Neg", {sum}), "elementwise");
}

TEST_P(KernelTest, AWeightReadInTwoWaysIsPackedForEach) {
  Trial trial(random);
  const auto weight = trial.constant({20, 20});
  const auto first = trial.graph.add("Gemm", {trial.input({3, 20}), weight});
  check(trial, trial.graph.add("Gemm", {first, weight}, {{"transB", int64_t{1}}}), "gemm");
}

TEST_P(KernelTest, AttentionOverAnyLayoutMaskAndLength) {
  for (int64_t tokens = 1; tokens <= 6 * lanes(); ++tokens) {
    const int64_t queries = tokens % 9 == 0 ? 101 : random.integer(1, 14);
    const int64_t depth = random.integer(1, 20);
    const int64_t heads = random.integer(1, 3);
    Trial trial(random);
    std::map<std::string, std::string> roles{
        {"query", trial.shuffled_input({2, heads, queries, depth})},
        {"key", trial.shuffled_input({2, random.coin() ? heads : 1, depth, tokens})},
        {"value", trial.shuffled_input({heads, tokens, random.integer(1, 3 * lanes())})}};
    const auto product = trial.graph.add("MatMul", {roles["query"], roles["key"]});
    auto scores = trial.graph.add("Mul", {product, trial.graph.constant(floats({}, {1.5F}))});
    if (tokens % 3 != 0) {
      Tensor mask = random.tensor({2, 1, random.coin() ? queries : 1, tokens});
      // The first row is wholly masked.
      std::fill_n(mask.values<float>().begin(), tokens + tokens / 2, -INFINITY);
      roles["mask"] = trial.input(mask);
      scores = trial.graph.add("Add", {scores, roles["mask"]});
    }
    auto weights = trial.graph.add("Softmax", {scores});
    const bool zeroes_nan = random.coin();
    if (zeroes_nan) {
      weights = trial.graph.add("Where", {trial.graph.add("IsNaN", {weights}),
                                          trial.graph.constant(floats({}, {0})), weights});
    }
    trial.fuse_from(product, fused::kAttention,
                    {{"scale", 1.5F}, {"zeroes_nan", int64_t{zeroes_nan}}}, roles);
    check(trial, trial.graph.add("MatMul", {weights, roles["value"]}), "attention");
  }
}

}  // namespace
}  // namespace pellucid::test
