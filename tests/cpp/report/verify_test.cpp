// Plants faults in a pass or a kernel, and follows them through to the report.

#include <cmath>
#include <limits>

#include "cpu/cpu_backend.h"
#include "passes/passes.h"
#include "report/verify_report.h"
#include "runtime/plan_builder.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid {
namespace {

using test::floats;
using test::make_node;
using enum Fault::Cause;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The real back end, except that it changes one element of the results of the `victim` operator,
/// or of every copy.
class FaultyBackend : public Backend {
 public:
  FaultyBackend(std::string victim, float offset) : victim_(std::move(victim)), offset_(offset) {}

  std::string_view provider() const override { return real_->provider(); }

  bool lower(const Node& node, PlanBuilder& builder) const override {
    if (!real_->lower(node, builder)) return false;
    if (node.op_type == victim_) builder.emit(spoil(builder.input(node.outputs.front())));
    return true;
  }

  Action copy(const Operand& from, const Operand& to) const override {
    if (victim_ != "copy") return real_->copy(from, to);
    return [copy = real_->copy(from, to), spoil = spoil(to)](const Frame& frame) {
      copy(frame);
      spoil(frame);
    };
  }

 private:
  Action spoil(const Operand& operand) const {
    return [this, at = operand.address](const Frame& frame) { *frame.at(at) += offset_; };
  }

  std::shared_ptr<const Backend> real_ = make_cpu_backend();
  std::string victim_;
  float offset_;
};

struct Trial {
  Graph source;
  Feeds feeds;
  std::vector<Pass> passes{all_passes().begin(), all_passes().end()};
  std::shared_ptr<const Backend> backend = make_cpu_backend();
  OptimizerOptions options;

  Verdict verify(Tolerance tolerance = {}) const {
    Graph graph = source;
    optimize(graph, options, passes);
    const Program program(std::move(graph), backend, {});
    return verify_program({source, options, passes}, program, feeds, tolerance);
  }
};

Trial trial_of(std::vector<Node> nodes, Feeds feeds, std::vector<Initializer> constants = {}) {
  test::GraphBuilder builder;
  for (const auto& [name, tensor] : feeds) builder.input(name, tensor.shape(), tensor.type());
  Graph graph = builder.build(nodes.back().outputs);
  graph.nodes = std::move(nodes);
  graph.initializers = std::move(constants);
  return {std::move(graph), std::move(feeds)};
}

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

int replace_operator(GraphEditor& graph, std::string_view from, const std::string& to) {
  return graph.rewrite_each([&](const Node& node) {
    if (!node.is(from)) return false;
    Node changed = node;
    changed.op_type = to;
    graph.replace(node, std::move(changed));
    return true;
  });
}

Pass planted(int (*run)(GraphEditor&)) { return {"planted", OptimizationLevel::kBasic, run}; }

int confuse_tanh(GraphEditor& graph) { return replace_operator(graph, "Tanh", "Sigmoid"); }

void expect_fault(const Verdict& verdict, Fault::Cause cause, std::string_view culprit,
                  std::string_view value) {
  EXPECT_FALSE(verdict.agrees());
  ASSERT_TRUE(verdict.fault);
  EXPECT_EQ(verdict.fault->cause, cause);
  EXPECT_EQ(verdict.fault->culprit, culprit);
  EXPECT_EQ(verdict.fault->value, value);
}

void expect_in_report(const Verdict& verdict, std::string_view in_text, std::string_view in_json) {
  const VerifyResult result{.verdict = verdict};
  EXPECT_NE(verify_text(result, {}).find(in_text), std::string::npos) << verify_text(result, {});
  EXPECT_NE(verify_json(result).find(in_json), std::string::npos) << verify_json(result);
}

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

TEST(Verify, BlamesNoKernelForMagnifiedRounding) {
  Trial trial =
      trial_of({make_node("Abs", {"x"}, {"size"}), make_node("Floor", {"size"}, {"whole"}),
                make_node("Neg", {"whole"}, {"y"})},
               {{"x", floats({2}, {4, 5})}});
  trial.options.disabled_passes = {"fuse_elementwise"};
  trial.backend = std::make_shared<FaultyBackend>("Abs", -1e-6F);
  expect_fault(trial.verify(), kRounding, "", "whole");
}

TEST(Verify, BlamesNoPassForMagnifiedRounding) {
  // For so small an x, tanh x is x but for rounding.
  Trial trial =
      trial_of({make_node("Tanh", {"x"}, {"bent"}), make_node("Less", {"bent", "x"}, {"y"})},
               {{"x", floats({1}, {0.002F})}});
  trial.passes = {
      planted([](GraphEditor& graph) { return replace_operator(graph, "Tanh", "Abs"); })};
  expect_fault(trial.verify(), kRounding, "", "y");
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
