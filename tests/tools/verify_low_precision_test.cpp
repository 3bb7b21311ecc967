// Quantized and half models: rounding to their coarse steps is no fault, but the smallest real one
// is.

#include <cmath>

#include <fmt/core.h>

#include "core/numeric/convert.h"
#include "ops/schema/reference_evaluator.h"
#include "verify_trial.h"

namespace pellucid {
namespace {

using namespace test;
using enum ElementType;
using enum Fault::Cause;

constexpr int64_t kChannels = 16;

Tensor scalar(float value, ElementType type = kFloat32) {
  return convert(floats({}, {value}), type);
}

Tensor whole_numbers(Random& random, Shape shape, float least, float most, ElementType type) {
  return convert(random.tensor(std::move(shape), least, most), type);
}

/// QLinearConv layers from "q0" on, each with a scale for each filter.
Trial quantized_network(int layers) {
  Random random(4);
  std::vector<Node> nodes;
  std::vector<Initializer> constants{
      {"step", scalar(0.021F)}, {"zero", scalar(128, kUint8)}, {"none", scalar(0, kInt8)}};
  for (int i = 0; i < layers; ++i) {
    const auto name = [](std::string_view stem, int layer) {
      return fmt::format("{}{}", stem, layer);
    };
    constants.push_back(
        {name("w", i), whole_numbers(random, {kChannels, kChannels, 3, 3}, -127, 127, kInt8)});
    constants.push_back({name("scales", i), random.tensor({kChannels}, 1e-3F, 1.3e-3F)});
    constants.push_back({name("b", i), whole_numbers(random, {kChannels}, -2e3F, 2e3F, kInt32)});
    nodes.push_back(make_node("QLinearConv",
                              {name("q", i), "step", "zero", name("w", i), name("scales", i),
                               "none", "step", "zero", name("b", i)},
                              {name("q", i + 1)}, {{"pads", Shape{1, 1, 1, 1}}}));
  }
  return trial_of(std::move(nodes),
                  {{"q0", whole_numbers(random, {1, kChannels, 32, 32}, 64, 192, kUint8)}},
                  std::move(constants));
}

/// Layers of MatMul, Add and Tanh from "h0" on.
Trial half_network(int layers, ElementType type) {
  Random random(5);
  std::vector<Node> nodes;
  for (int i = 0; i < layers; ++i) {
    const std::string number = std::to_string(i);
    nodes.push_back(make_node("MatMul", {"h" + number, "w"}, {"product" + number}));
    nodes.push_back(make_node("Add", {"product" + number, "b"}, {"sum" + number}));
    nodes.push_back(make_node("Tanh", {"sum" + number}, {fmt::format("h{}", i + 1)}));
  }
  return trial_of(
      std::move(nodes), {{"h0", convert(random.tensor({8, 32}), type)}},
      {{"w", convert(random.tensor({32, 32}), type)}, {"b", convert(random.tensor({32}), type)}});
}

/// Once, for the first node that reads the constant `name`, gives it `change` of that.
int revise(GraphEditor& graph, const std::string& name, double (*change)(double)) {
  return graph.rewrite_each([&](const Node& node) {
    const auto input = std::ranges::find(node.inputs, name);
    if (input == node.inputs.end()) return false;
    const Tensor& given = *graph.constant(name);
    std::vector<double> values = to_doubles(given);
    std::ranges::transform(values, values.begin(), change);
    Node changed = node;
    changed.inputs[input - node.inputs.begin()] =
        graph.new_constant("revised", convert(Tensor::of(given.shape(), values), given.type()));
    graph.replace(node, std::move(changed));
    return true;
  });
}

void expect_planted_pass(Trial trial, int (*run)(GraphEditor&), std::string_view value) {
  trial.passes.insert(trial.passes.begin(), planted(run));
  expect_fault(trial.verify(), kPass, "planted", value);
}

TEST(VerifyQuantized, AcceptsFlipsThatLaterLayersSpread) {
  Trial trial = quantized_network(6);
  EXPECT_TRUE(trial.verify().agrees());
  trial.options.level = OptimizationLevel::kNone;
  EXPECT_TRUE(trial.verify().agrees());
}

/// The step that rounds x, whose first element is `first` steps, gives one more for that.
Verdict with_one_step_more(float first) {
  Trial trial = trial_of({make_node("QuantizeLinear", {"x", "step"}, {"y"})},
                         {{"x", floats({2}, {first * 0.1F, 1})}}, {{"step", scalar(0.1F)}});
  trial.backend = std::make_shared<FaultyBackend>("QuantizeLinear",
                                                  [](Tensor& y) { y.values<uint8_t>()[0] = 8; });
  return trial.verify();
}

TEST(VerifyQuantized, AllowsOneStepOnlyAtATie) {
  const Verdict at_tie = with_one_step_more(7.49999F);
  EXPECT_TRUE(at_tie.agrees());
  EXPECT_FALSE(at_tie.outputs_agree());
  expect_fault(with_one_step_more(7.49F), kKernel, "quantize", "y");
}

/// No processor runs it as Winograd, so its kernel has the same name on all.
Trial dilated_layer() {
  Trial trial = quantized_network(1);
  trial.source.nodes.front().attributes.set("dilations", Shape{2, 2});
  trial.options.level = OptimizationLevel::kNone;
  return trial;
}

TEST(VerifyQuantized, NamesAKernelThatIsOneStepOff) {
  Trial trial = dilated_layer();
  trial.backend = std::make_shared<FaultyBackend>("QLinearConv", [](Tensor& y) {
    for (uint8_t& value : y.values<uint8_t>().first(4)) value ^= 1;
  });
  expect_fault(trial.verify(), kKernel, "conv_integer", "q1");
}

TEST(VerifyQuantized, NamesAKernelThatMovesABiasByAFewSteps) {
  Trial trial = dilated_layer();
  Graph moved = trial.source;
  Tensor& bias = moved.initializers.back().value;
  bias = bias.clone();
  for (int32_t& each : bias.values<int32_t>()) each += 4;
  // The kernel writes channels last.
  moved.nodes.push_back(make_node("Transpose", {"q1"}, {"last"}, {{"perm", Shape{0, 2, 3, 1}}}));
  moved.outputs = {{"last"}};
  const Tensor wrong = evaluate_graph(moved, trial.feeds).front();
  trial.backend =
      std::make_shared<FaultyBackend>("QLinearConv", [&](Tensor& y) { convert_into(wrong, y); });
  const Verdict verdict = trial.verify();
  expect_fault(verdict, kKernel, "conv_integer", "q1");
  EXPECT_LT(verdict.outputs.front().comparison.differing, wrong.size() / 100);
}

TEST(VerifyQuantized, NamesAKernelThatTruncates) {
  const Tensor x = Random(6).tensor({64}, 0, 20);
  Trial trial = trial_of({make_node("QuantizeLinear", {"x", "step"}, {"q"}),
                          make_node("DequantizeLinear", {"q", "step"}, {"y"})},
                         {{"x", x}}, {{"step", scalar(0.1F)}});
  EXPECT_TRUE(trial.verify().agrees());
  trial.backend = std::make_shared<FaultyBackend>("Rounding", [&](Tensor& y) {
    std::ranges::transform(x.values<float>(), y.values<float>().begin(),
                           [](float value) { return std::trunc(value / 0.1F) * 0.1F; });
  });
  expect_fault(trial.verify(), kKernel, "elementwise", "y");
}

TEST(VerifyQuantized, NamesAPassWithAWrongZeroPoint) {
  expect_planted_pass(
      quantized_network(2),
      [](GraphEditor& graph) { return revise(graph, "none", [](double x) { return x + 1; }); },
      "q1");
}

TEST(VerifyQuantized, NamesAPassThatMovesABiasByAFewSteps) {
  // These are steps of the integer sum, each about a thousandth of one of the result.
  expect_planted_pass(
      quantized_network(3),
      [](GraphEditor& graph) { return revise(graph, "b2", [](double x) { return x + 3; }); }, "q3");
}

TEST(VerifyHalves, AcceptsADeepModelWhoseOutputsPart) {
  for (const ElementType type : {kFloat16, kBfloat16}) {
    Trial trial = half_network(24, type);
    const Verdict verdict = trial.verify();
    EXPECT_TRUE(verdict.agrees());
    EXPECT_FALSE(verdict.outputs_agree());
    EXPECT_EQ(verify_text({.verdict = verdict}, {}).find("widen_halves"), std::string::npos);
    trial.options.disabled_passes = {"widen_halves"};
    EXPECT_TRUE(trial.verify().agrees());
  }
}

TEST(VerifyHalves, AcceptsThatACastToTheSameTypeIsRemoved) {
  Trial trial = half_network(2, kFloat16);
  std::vector<Node>& nodes = trial.source.nodes;
  nodes[1].inputs[0] = "same";
  nodes.insert(nodes.begin() + 1,
               make_node("Cast", {"product0"}, {"same"}, {{"to", static_cast<int64_t>(kFloat16)}}));
  EXPECT_TRUE(trial.verify().agrees());
}

TEST(VerifyHalves, NamesAPassThatMovesABiasByAFewSteps) {
  expect_planted_pass(
      half_network(24, kFloat16),
      [](GraphEditor& graph) { return revise(graph, "b", [](double x) { return x * 1.002; }); },
      "sum0");
}

TEST(VerifyHalves, NamesAKernelWithAnErrorBelowTheirPrecision) {
  Trial trial = half_network(1, kFloat16);
  trial.backend = std::make_shared<FaultyBackend>("FusedMatMul", 2e-3F);
  const Verdict verdict = trial.verify();
  EXPECT_TRUE(verdict.outputs_agree());
  expect_fault(verdict, kKernel, "gemm", "h1_float32");
}

TEST(VerifyHalves, NamesAPassThatSkipsTheModelsOwnCast) {
  const auto cast = [](std::string from, std::string to, ElementType type) {
    return make_node("Cast", {std::move(from)}, {std::move(to)},
                     {{"to", static_cast<int64_t>(type)}});
  };
  expect_planted_pass(
      trial_of({cast("x", "half", kFloat16), cast("half", "back", kFloat32),
                make_node("Neg", {"back"}, {"y"})},
               {{"x", Random(7).tensor({16})}}),
      [](GraphEditor& graph) {
        return graph.rewrite_each(
            [&](const Node& node) { return node.outputs[0] == "back" && graph.bypass(node, "x"); });
      },
      "y");
}

/// Its results are about 3 in size, and its terms about 0.25.
Trial fast_product() {
  Random random(6);
  Trial trial = trial_of({make_node("MatMul", {"x", "w"}, {"y"})}, {{"x", random.tensor({8, 128})}},
                         {{"w", random.tensor({128, 128})}});
  trial.precision = Precision::kFast;
  return trial;
}

TEST(VerifyFast, AFaultOfOneTermIsFound) {
  Trial trial = fast_product();
  const Verdict sound = trial.verify();
  EXPECT_TRUE(sound.agrees());
  trial.backend = std::make_shared<FaultyBackend>("MatMul", 0.25F);
  expect_fault(trial.verify(), kKernel, "gemm", "y");
}

TEST(VerifyFast, OnlyFastStepsGetItsBounds) {
  Trial trial = fast_product();
  trial.precision = Precision::kFull;
  trial.backend = std::make_shared<FaultyBackend>("MatMul", 0.004F);
  expect_fault(trial.verify(), kKernel, "gemm", "y");
}

}  // namespace
}  // namespace pellucid
