#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "ops/schema/fused.h"
#include "ops/schema/reference_evaluator.h"
#include "ops/schema/registry.h"
#include "ops/shapes/rules.h"

namespace pellucid::test {
namespace {

const std::vector<std::pair<std::string, Attributes>> kFunctions{
    {"Abs", {}},
    {"Atan", {}},
    {"Ceil", {}},
    {"Celu", {{"alpha", 1.7F}}},
    {"Cos", {}},
    {"Sin", {}},
    {"Elu", {{"alpha", 0.5F}}},
    {"Floor", {}},
    {"Log", {}},
    {"Softplus", {}},
    {"Erf", {}},
    {"Exp", {}},
    {"Gelu", {}},
    {"Gelu", {{"approximate", std::string("tanh")}}},
    {"HardSigmoid", {{"alpha", 0.3F}}},
    {"HardSwish", {}},
    {"LeakyRelu", {{"alpha", 0.2F}}},
    {"Neg", {}},
    {"Reciprocal", {}},
    {"Relu", {}},
    {"Selu", {}},
    {"Sigmoid", {}},
    {"Sqrt", {}},
    {"Tanh", {}},
    {"ThresholdedRelu", {{"alpha", 1.5F}}},
};

Shape any_shape(Random& random, int64_t rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = random.integer(1, random.coin() ? 4 : 19);
  return shape;
}

TEST_P(KernelTest, FunctionsAreAccurateOverTheirWholeRange) {
  std::vector<float> values{0,     NAN,  kInfinity, -kInfinity, 88.7F,
                            88.8F, -103, 3e38F,     -3e38F,     1e-40F};
  for (int exponent = -3000; exponent < 3000; ++exponent) {
    const float size = std::exp2(static_cast<float>(exponent) / 30);
    values.insert(values.end(), {size, -size, static_cast<float>(exponent) / 300});
  }
  for (const auto& [op_type, attributes] : kFunctions) {
    Trial trial(random);
    const auto y =
        trial.graph.add(op_type, {trial.input(floats({std::ssize(values)}, values))}, attributes);
    const auto expected = to_doubles(evaluate_graph(trial.build(y), trial.feeds).front());
    const auto actual = to_doubles(run(trial, y));
    // These fall towards zero by cancellation or a clamp, so only an absolute error can be small.
    const bool has_tail = op_type == "Gelu" || op_type.starts_with("Hard") || op_type == "Sigmoid";
    const double floor = has_tail ? 3e-7 : 3e-45;
    for (size_t i = 0; i < values.size(); ++i) {
      const bool agrees = std::isnan(expected[i])   ? std::isnan(actual[i])
                          : std::isinf(expected[i]) ? actual[i] == expected[i]
                                                    : std::abs(actual[i] - expected[i]) <=
                                                          6e-7 * std::abs(expected[i]) + floor;
      ASSERT_TRUE(agrees) << op_type << " of " << values[i] << " is " << actual[i] << ", not "
                          << expected[i];
    }
  }
}

TEST_P(KernelTest, FunctionsHitTheirExactPoints) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const std::vector<float> values{0,  1,   -1,   1.5F, -1.5F, 3,       -3,       4,
                                  64, 256, -256, kPi,  -kPi,  kPi / 2, -kPi / 2, 2 * kPi};
  for (const auto& [op_type, attributes] : kFunctions) {
    Trial trial(random);
    const auto y =
        trial.graph.add(op_type, {trial.input(floats({std::ssize(values)}, values))}, attributes);
    const auto expected = to_doubles(evaluate_graph(trial.build(y), trial.feeds).front());
    const auto actual = to_doubles(run(trial, y));
    for (size_t i = 0; i < values.size(); ++i) {
      if (expected[i] * 8 != std::trunc(expected[i] * 8) || std::abs(expected[i]) > 1000) continue;
      EXPECT_EQ(actual[i], expected[i]) << op_type << " of " << values[i];
    }
  }
}

TEST_P(KernelTest, RoundsToHalvesAsCastsDo) {
  // In every binade: halves, ties between them, and the floats next to both.
  std::vector<float> values;
  for (uint32_t high = 0; high < 1 << 20; ++high) {
    if (high % 16 > 1 && high % 8 != 0 && high % 61 != 0) continue;
    for (const uint32_t low : {0U, 1U, 0xFFFU})
      values.push_back(std::bit_cast<float>(high << 12 | low));
  }
  values.insert(values.end(), {65504, 65519.996F, 65520, 0x1p-25F, 0x1.8p-24F});
  for (const auto& [half, kind] : {std::pair(ElementType::kFloat16, fused::kFloat16Rounding),
                                   std::pair(ElementType::kBfloat16, fused::kBfloat16Rounding)}) {
    Trial trial(random);
    const Tensor x = floats({std::ssize(values)}, values);
    const auto narrow =
        trial.graph.add("Cast", {trial.input(x)}, {{"to", static_cast<int64_t>(half)}});
    trial.fuse_from(narrow, kind);
    check(trial, trial.graph.add("Cast", {narrow}, {{"to", int64_t{1}}}), "elementwise", 0);
  }
}

/// Applies an operator to `x`, and to a constant if it takes a second input.
std::string apply_operator(Trial& trial, const Operator& op, const std::string& x) {
  std::vector<std::string> inputs{x};
  if (op.inputs.least == 2 || op.inputs.most == Arity::kAny) {
    inputs.push_back(trial.graph.constant(floats({7}, {2, 2, 2, 2, 2, 2, 2})));
    if (op.name == "Pow") inputs.back() = trial.graph.constant(floats({}, {2}));
  }
  return trial.graph.add(std::string(op.name), inputs);
}

TEST_P(KernelTest, AnOperatorJoinsChainsIfAndOnlyIfItHasAKernel) {
  for (const Operator& op : all_operators()) {
    const bool joins = overlap(op.traits, Trait::kFusibleElementwise);
    const bool maps_floats =
        op.domain.empty() && op.infer == same_as_input && op.types.contains(ElementType::kFloat32);
    if (!joins && !maps_floats) continue;
    SCOPED_TRACE(op.name);
    Trial trial(random, kNewestOpset);
    check(trial, apply_operator(trial, op, trial.input(random.tensor({5, 7}, 0.5F, 1))),
          joins ? "elementwise" : "reference");
  }
}

TEST_P(KernelTest, EveryFusibleActivationRunsInTheGemm) {
  for (const Operator& op : all_operators()) {
    if (!overlap(op.traits, Trait::kFusibleActivation)) continue;
    SCOPED_TRACE(op.name);
    Trial trial(random);
    const auto product = trial.graph.add("MatMul", {trial.input({5, 3}), trial.constant({3, 7})});
    trial.fuse_from(product, fused::kMatMul);
    check(trial, apply_operator(trial, op, product), "gemm");
  }
}

TEST_P(KernelTest, AFusedNodeIsNotTheOperatorOfItsName) {
  Trial trial(random);
  const auto negated = trial.graph.add("Neg", {trial.input({5, 7})});
  trial.fuse_from(negated, "Softmax");
  check(trial, trial.graph.add("Abs", {negated}), "elementwise");
}

TEST_P(KernelTest, FunctionsOfEveryLength) {
  for (int64_t length = 1; length <= 6 * lanes(); ++length) {
    const auto& [op_type, attributes] = kFunctions[length % kFunctions.size()];
    Trial trial(random);
    check(trial, trial.graph.add(op_type, {trial.shuffled_input({3, length})}, attributes),
          "elementwise");
  }
}

TEST_P(KernelTest, OperationsBroadcastOverAnyLayouts) {
  const std::vector<std::string> operations{"Add", "Sub", "Mul", "Div", "Min", "Max", "Sum"};
  for (int i = 0; i < 210; ++i) {
    const std::string& op_type = operations[i % operations.size()];
    const Shape full = i % 30 == 0 ? Shape{3, 130, 170} : any_shape(random, random.integer(1, 4));
    Trial trial(random);
    std::vector<std::string> inputs(i % operations.size() < 4 ? 2 : random.integer(2, 4));
    for (std::string& input : inputs) {
      Shape shape(full.begin() + random.integer(0, 1), full.end());
      for (int64_t& size : shape) size = random.integer(0, 3) == 0 ? 1 : size;
      input = shape.empty() ? trial.input(shape) : trial.shuffled_input(shape);
      if (random.coin()) input = trial.graph.add("Neg", {input});
    }
    SCOPED_TRACE(op_type + to_string(full));
    check(trial, trial.graph.add("Neg", {trial.graph.add(op_type, inputs)}), "elementwise");
  }
}

TEST_P(KernelTest, SmallWholePowers) {
  for (const float exponent : {2.0F, 3.0F}) {
    Trial trial(random);
    check(trial,
          trial.graph.add("Pow",
                          {trial.input({37}), trial.graph.constant(floats({1, 1}, {exponent}))}),
          "elementwise");
  }
}

TEST_P(KernelTest, WhereOfEveryLengthAndBroadcast) {
  for (int64_t length = 1; length <= 6 * lanes(); ++length) {
    const auto part = [&] {
      return Shape{random.coin() ? 3 : 1, random.integer(0, 3) > 0 ? length : 1};
    };
    Trial trial(random);
    const auto condition = trial.input(
        convert(convert(random.tensor(part(), 0, 2), ElementType::kInt8), ElementType::kBool));
    check(trial,
          trial.graph.add("Where",
                          {condition, trial.shuffled_input(part()), trial.shuffled_input(part())}),
          "elementwise", 0);
  }
}

TEST_P(KernelTest, ComparisonsOfEveryLengthAndBroadcast) {
  for (const char* op_type : {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) {
    for (int64_t length = 1; length <= 3 * lanes(); ++length) {
      Trial trial(random);
      const auto side = [&] {
        const Shape shape{random.coin() ? 3 : 1, random.integer(0, 3) > 0 ? length : 1};
        const Tensor whole = convert(random.tensor(shape, -3, 3), ElementType::kInt32);
        if (length % 2 == 0) return trial.input(whole);
        Tensor real = convert(whole, ElementType::kFloat32);
        if (real.size() > 2) real.values<float>()[1] = NAN;
        return trial.input(real);
      };
      const auto flags = trial.graph.add(op_type, {side(), side()});
      check(trial, trial.graph.add("Cast", {flags}, {{"to", int64_t{1}}}), "elementwise", 0);
    }
  }
}

TEST_P(KernelTest, AChainWithSharedAndBroadcastTermsIsOneStep) {
  for (int i = 0; i < 12; ++i) {
    const Shape shape = i == 0 ? Shape{3, 130, 170} : any_shape(random, 3);
    const Shape channels{shape[1]};
    Trial trial(random);
    GraphBuilder& graph = trial.graph;
    const auto x = graph.add("Neg", {trial.shuffled_input(shape)});
    const auto first = graph.add("Mul", {x, trial.input({shape[2]})});
    const auto left =
        graph.add("BatchNormalization",
                  {first, trial.constant(channels), trial.constant(channels),
                   trial.constant(channels), graph.constant(random.tensor(channels, 0.1F, 2))});
    const auto right = graph.add("Sub", {graph.add("Tanh", {first}), trial.shuffled_input(shape)});
    trial.fuse_from(first, fused::kElementwise);
    const auto sum = graph.add("Sum", {graph.add("Mul", {left, right}), first, x});
    check(trial, sum, "elementwise");
    RunRecord record;
    run(trial, sum, 1, false, &record);
    EXPECT_EQ(record.tables.front()->size(), 4U);  // Two Transposes, Neg and the chain.
  }
}

TEST_P(KernelTest, MinAndMaxPassNanFromEitherSide) {
  for (const char* op_type : {"Min", "Max"}) {
    Trial trial(random);
    check(trial,
          trial.graph.add(op_type, {trial.input(floats({4}, {NAN, 1, NAN, 2})),
                                    trial.input(floats({4}, {1, NAN, NAN, -kInfinity}))}),
          "elementwise");
  }
}

TEST_P(KernelTest, AnInputThatIsAlsoReadThroughAViewIsNotOverwritten) {
  Trial trial(random);
  const auto x = trial.graph.add("Neg", {trial.input({70, 70})});
  const auto row = trial.graph.add("Gather", {x, trial.graph.constant(integers({0}))});
  check(trial, trial.graph.add("Neg", {trial.graph.add("Add", {x, row})}), "elementwise");
}

TEST_P(KernelTest, AFunctionOfAnExpandedValue) {
  Trial trial(random);
  const auto x =
      trial.graph.add("Expand", {trial.input({5, 1}), trial.graph.constant(integers({5, 21}))});
  check(trial, trial.graph.add("Tanh", {x}), "elementwise");
}

TEST_P(KernelTest, BatchNormalizationOverAnyLayout) {
  for (int i = 0; i < 30; ++i) {
    const Shape shape = any_shape(random, 2 + i % 3);
    const Shape channels{shape[1]};
    Trial trial(random);
    check(trial,
          trial.graph.add(
              "BatchNormalization",
              {trial.shuffled_input(shape), trial.constant(channels), trial.constant(channels),
               trial.constant(channels), trial.graph.constant(random.tensor(channels, 0.1F, 2))}),
          "elementwise");
  }
}

TEST_P(KernelTest, TransposesOfEverySizeAndElementWidth) {
  const auto transpose = [&](const Shape& shape, ElementType type) {
    SCOPED_TRACE(to_string(shape));
    Trial trial(random);
    check(trial,
          trial.graph.add("Transpose", {trial.input(convert(random.tensor(shape, 0, 100), type))}),
          "view", 0);
  };
  for (int64_t rows = 1; rows <= 21; ++rows)
    transpose({rows, 22 - rows + rows % 3 * 16}, ElementType::kFloat32);
  for (const Shape& shape : {Shape{300, 7, 131}, Shape{13, 301}, Shape{301, 13}, Shape{93, 77}})
    transpose(shape, ElementType::kFloat32);
  for (const ElementType type :
       {ElementType::kUint8, ElementType::kFloat16, ElementType::kInt32, ElementType::kInt64}) {
    transpose({9, 5, 13}, type);
  }
}

TEST_P(KernelTest, ConcatAndPadOverAnyLayouts) {
  for (int i = 0; i < 60; ++i) {
    Shape shape = any_shape(random, random.integer(1, 4));
    const int64_t axis = random.integer(0, std::ssize(shape) - 1);
    Trial trial(random);
    std::vector<std::string> parts{trial.shuffled_input(shape)};
    if (i % 2 == 0) {
      for (int part = 0; part < 2; ++part) {
        shape[axis] = random.integer(0, 5);
        parts.push_back(trial.shuffled_input(shape));
      }
      check(trial, trial.graph.add("Concat", parts, {{"axis", axis}}), "copy", 0);
    } else {
      Shape pads(2 * shape.size());
      for (int64_t& amount : pads) amount = random.integer(0, 2);
      parts.push_back(trial.graph.constant(integers(pads)));
      if (random.coin()) parts.push_back(trial.input(Shape{}));
      check(trial, trial.graph.add("Pad", parts), "copy", 0);
    }
  }
}

}  // namespace
}  // namespace pellucid::test
