#include <cmath>
#include <limits>

#include "verify_trial.h"

namespace pellucid {
namespace {

using namespace test;
using enum Fault::Cause;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Trial network() {
  test::Random random(1);
  return trial_of(
      {make_node("Conv", {"x", "w"}, {"convolved"}),
       make_node("BatchNormalization", {"convolved", "p", "p", "p", "p"}, {"normal"}),
       make_node("Relu", {"normal"}, {"active"}), make_node("Tanh", {"active"}, {"bent"}),
       make_node("Mean", {"bent", "active"}, {"y"})},
      {{"x", random.tensor({1, 16, 14, 14})}},
      {{"w", random.tensor({16, 16, 3, 3})}, {"p", random.tensor({16}, 1, 2)}});
}

int confuse_tanh(GraphEditor& graph) { return replace_operator(graph, "Tanh", "Sigmoid"); }

TEST(Verify, AcceptsRounding) {
  const Verdict verdict = network().verify();
  EXPECT_TRUE(verdict.agrees());
  EXPECT_GE(verdict.steps->count, 3);
  EXPECT_GT(verdict.steps->largest_error, 0);
  EXPECT_FALSE(network().verify(0.0).agrees());
}

TEST(Verify, NamesAFaultyPassWhereverItStands) {
  for (size_t place = 0; place <= all_passes().size(); ++place) {
    Trial trial = network();
    trial.passes.insert(trial.passes.begin() + place, planted(confuse_tanh));
    const Verdict verdict = trial.verify();
    expect_fault(verdict, kPass, "planted", "bent");
    expect_in_report(verdict, "--disable-pass planted", R"("cause": "pass")");
    trial.options.disabled_passes = {"planted"};
    EXPECT_TRUE(trial.verify().agrees());
  }
}

TEST(Verify, IgnoresANameThatAPassKeptForSomethingElse) {
  // Rightly turns |-x| into |x|, so that "turned" changes its meaning, and then goes wrong.
  Trial trial =
      trial_of({make_node("Neg", {"x"}, {"turned"}), make_node("Abs", {"turned"}, {"size"}),
                make_node("Tanh", {"size"}, {"bent"}), make_node("Exp", {"bent"}, {"y"})},
               {{"x", floats({2}, {1, -2})}});
  trial.passes = {planted([](GraphEditor& graph) {
    return replace_operator(graph, "Neg", "Identity") + confuse_tanh(graph);
  })};
  expect_fault(trial.verify(), kPass, "planted", "bent");
}

TEST(Verify, NamesAPassWhoseGraphCannotRun) {
  Trial trial = trial_of({make_node("Add", {"x", "x"}, {"y"})}, {{"x", floats({1, 2}, {1, 2})}});
  trial.source.inputs.front().type.shape.reset();  // So that only a run can tell.
  trial.passes = {
      planted([](GraphEditor& graph) { return replace_operator(graph, "Add", "MatMul"); })};
  const Verdict verdict = trial.verify();
  expect_fault(verdict, kPass, "planted", "");
  expect_in_report(verdict, "MatMul", R"("failure")");
}

TEST(Verify, NamesAFaultyFusedKernel) {
  for (const float offset : {0.05F, kNan, kInfinity}) {
    Trial trial = network();
    trial.backend = std::make_shared<FaultyBackend>("FusedConv", offset);
    const Verdict verdict = trial.verify();
    ASSERT_TRUE(verdict.fault);
    EXPECT_TRUE(verdict.fault->culprit.starts_with("conv_"));
    expect_fault(verdict, kKernel, verdict.fault->culprit, "active");
    EXPECT_EQ(verdict.fault->source_nodes.size(), 3U);
    EXPECT_EQ(verdict.fault->comparison.differing, 1);
    expect_in_report(verdict, "1 of 2304 elements; at [0, 0, 0, 0]", R"("op_type": "FusedConv")");
    trial.options.level = OptimizationLevel::kBasic;
    EXPECT_TRUE(trial.verify().agrees());
  }
}

TEST(Verify, NamesAFaultyLayoutCopy) {
  Trial trial =
      trial_of({make_node("Transpose", {"x"}, {"y"})}, {{"x", floats({2, 2}, {1, 2, 3, 4})}});
  trial.backend = std::make_shared<FaultyBackend>("copy", 1);
  expect_fault(trial.verify(), kKernel, "copy", "y");
}

TEST(Verify, FindsAFaultThatTheOutputsHide) {
  Trial trial = trial_of({make_node("Exp", {"x"}, {"large"}), make_node("Tanh", {"large"}, {"y"})},
                         {{"x", floats({2}, {4, 5})}});
  trial.options.disabled_passes = {"fuse_elementwise"};
  trial.backend = std::make_shared<FaultyBackend>("Exp", 1);
  const Verdict verdict = trial.verify();
  EXPECT_TRUE(verdict.outputs_agree());
  expect_fault(verdict, kKernel, "elementwise", "large");
}

/// A convolution of a map whose first pixels are `corner`, and whose last row is `edge`.
Trial convolution(float corner, float edge) {
  Random random(2);
  Tensor x = random.tensor({1, 1, 8, 8});
  std::fill_n(x.values<float>().begin(), 24, corner);
  std::fill_n(x.values<float>().rbegin(), 8, edge);
  return trial_of({make_node("Conv", {"x", "w"}, {"y"})}, {{"x", x}},
                  {{"w", random.tensor({1, 1, 3, 3})}});
}

void expect_kernel_at_first_element(Trial trial, const std::string& victim, Damage damage) {
  EXPECT_TRUE(trial.verify().agrees());
  trial.backend = std::make_shared<FaultyBackend>(victim, std::move(damage));
  const Verdict verdict = trial.verify();
  EXPECT_TRUE(verdict.outputs_agree());
  ASSERT_TRUE(verdict.fault);
  expect_fault(verdict, kKernel, verdict.fault->culprit, "y");
  EXPECT_EQ(verdict.fault->comparison.differing, 1);
}

TEST(Verify, NamesAKernelThatLeaksALargeNeighbour) {
  const auto leak = [](Tensor& y) {
    y.values<float>().front() += 1e-6F * y.values<float>().back();
  };
  expect_kernel_at_first_element(convolution(0.5F, -9999), "Conv", leak);
  expect_kernel_at_first_element(
      trial_of({make_node("ReduceSum", {"x", "axes"}, {"y"})},
               {{"x", floats({2, 2}, {0.1F, 0.2F, 1, -9999})}}, {{"axes", integers({1})}}),
      "ReduceSum", leak);
}

TEST(Verify, NamesAKernelThatMakesSomethingOfZeros) {
  expect_kernel_at_first_element(convolution(0, 1), "Conv",
                                 [](Tensor& y) { y.values<float>()[0] = 1e-7F; });
}

TEST(Verify, AcceptsSumsWhoseTermsCancel) {
  Random random(3);
  const Tensor x = random.tensor({4, 256}, 1000, 1001);
  Tensor w = random.tensor({256, 1});
  for (int i = 0; i < 128; ++i) w.values<float>()[i + 128] = -w.values<float>()[i];
  EXPECT_TRUE(
      trial_of({make_node("MatMul", {"x", "w"}, {"y"})}, {{"x", x}}, {{"w", w}}).verify().agrees());
  EXPECT_TRUE(trial_of({make_node("LayerNormalization", {"x", "scale"}, {"y"})}, {{"x", x}},
                       {{"scale", random.tensor({256})}})
                  .verify()
                  .agrees());
}

/// Floor(Sqrt(x)), with a square root that is a little too small.
Trial low_roots(const std::vector<float>& x) {
  Trial trial =
      trial_of({make_node("Sqrt", {"x"}, {"root"}), make_node("Floor", {"root"}, {"whole"}),
                make_node("Neg", {"whole"}, {"y"})},
               {{"x", floats({2}, x)}});
  trial.options.disabled_passes = {"fuse_elementwise"};
  trial.backend = std::make_shared<FaultyBackend>("Sqrt", -1e-6F);
  return trial;
}

TEST(Verify, NamesAKernelThatMissesAnExactResultBeforeAJump) {
  const Verdict verdict = low_roots({16, 25}).verify();
  expect_fault(verdict, kKernel, "elementwise", "root");
  expect_in_report(verdict, "this changes whole", R"("changes": "whole")");
  EXPECT_TRUE(low_roots({2.25F, 25}).verify().agrees());
}

TEST(Verify, AcceptsMagnifiedRoundingAndSaysSo) {
  const Trial trial = low_roots({std::nextafter(16.0F, 17.0F), 25});
  const Verdict verdict = trial.verify();
  EXPECT_TRUE(verdict.agrees());
  EXPECT_FALSE(verdict.outputs_agree());
  expect_in_report(verdict, "differ only by rounding", R"("cause": "rounding")");
  expect_fault(trial.verify(1e-4), kRounding, "", "whole");
}

TEST(Verify, NamesAPassThatChangesRoundingBeforeAJump) {
  // Moves the division into the weights.
  const Pass fold = planted([](GraphEditor& graph) {
    return graph.rewrite_each([&](const Node& node) {
      if (!node.is("Div")) return false;
      Tensor weights = graph.constant("ones")->clone();
      for (float& weight : weights.values<float>())
        weight /= static_cast<float>(weights.shape()[0]);
      graph.replace(node,
                    make_node("MatMul", {"x", graph.new_constant("w", weights)}, node.outputs));
      return true;
    });
  });
  // With 41 the reference kernel's result changes too. With 27 only a sum in float32 does.
  for (const int count : {41, 27}) {
    std::vector<float> x(64 * count);
    for (int i = 0; i < std::ssize(x); ++i) x[i] = std::floor(static_cast<float>(i) / count);
    Trial trial = trial_of(
        {make_node("MatMul", {"x", "ones"}, {"sum"}), make_node("Div", {"sum", "count"}, {"mean"}),
         make_node("Floor", {"mean"}, {"y"})},
        {{"x", floats({64, count}, x)}},
        {{"ones", floats({count, 2}, std::vector<float>(2 * count, 1))},
         {"count", floats({}, {static_cast<float>(count)})}});
    trial.passes = {fold};
    expect_fault(trial.verify(), kPass, "planted", "mean");
    trial.source.nodes.back().op_type = "Tanh";
    EXPECT_TRUE(trial.verify().agrees());
  }
}

TEST(Verify, NamesAFaultyPassWithinALoop) {
  Graph body{
      .inputs = {{"turn"}, {"goes_on"}, {"state"}},
      .outputs = {{"goes_on"}, {"next"}},
      .nodes = {make_node("Tanh", {"state"}, {"bent"}), make_node("Exp", {"bent"}, {"next"})}};
  Trial trial = trial_of({make_node("Loop", {"turns", "", "x"}, {"y"},
                                    {{"body", std::make_shared<const Graph>(body)}})},
                         {{"x", floats({2}, {1, -2})}}, {{"turns", integers({3}).reshaped({})}});
  EXPECT_TRUE(trial.verify().agrees());
  trial.passes.insert(trial.passes.begin(), planted(confuse_tanh));
  expect_fault(trial.verify(), kPass, "planted", "bent");
}

TEST(Compare, HoldsEachElementToItsOwnAndTheTypicalMagnitude) {
  const Comparison result =
      compare(floats({2, 2}, {1, 0, -3, 2}), floats({2, 2}, {1, 1, -4, 2}), 0.3);
  EXPECT_EQ(result.largest_error, 0.5);
  EXPECT_EQ(result.differing, 1);
  EXPECT_EQ(result.worst->index, (Shape{0, 1}));
}

TEST(Compare, JudgesSpecialValues) {
  struct Case {
    std::vector<float> expected;
    std::vector<float> actual;
    bool agrees;
  };
  const std::vector<Case> cases = {
      {{kNan, kInfinity}, {-kNan, kInfinity}, true}, {{kNan, 1}, {1, kNan}, false},
      {{kInfinity, 1}, {-kInfinity, 1}, false},      {{kInfinity, 1}, {3e38F, 1}, false},
      {{kInfinity, 1}, {kInfinity, 2}, false},       {{-3e38F, 1}, {-3e38F, 2}, false},
      {{1e-20F, 1e-20F}, {1e-20F, 2e-20F}, false},   {{0, 3e-45F}, {-0.0F, 4e-45F}, true},
  };
  for (const auto& [expected, actual, agrees] : cases) {
    EXPECT_EQ(compare(floats({2}, expected), floats({2}, actual), {}).agrees(), agrees)
        << testing::PrintToString(actual);
  }
  const int64_t large = int64_t{1} << 60;
  EXPECT_FALSE(compare(test::integers({large}), test::integers({large + 1}), 1.0).agrees());
  EXPECT_FALSE(compare(floats({1}, {1}), floats({}, {1}), {}).agrees());
  EXPECT_TRUE(compare(floats({0, 2}, {}), floats({0, 2}, {}), {}).agrees());
}

}  // namespace
}  // namespace pellucid
