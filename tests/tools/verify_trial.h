#pragma once

// Plants faults in a pass or a kernel, and follows them through to the report.

#include <functional>

#include "cpu/cpu_backend.h"
#include "passes/passes.h"
#include "runtime/plan/plan_builder.h"
#include "support/graph_builder.h"
#include "support/tensors.h"
#include "tools/verify/verify_report.h"

namespace pellucid::test {

/// Changes a step's result, whose elements are in the order of their memory.
using Damage = std::function<void(Tensor& result)>;

/// The real back end, except that it damages the results of the `victim` operator, or of every
/// copy.
class FaultyBackend : public Backend {
 public:
  FaultyBackend(std::string victim, Damage damage)
      : victim_(std::move(victim)), damage_(std::move(damage)) {}
  FaultyBackend(std::string victim, float offset)
      : FaultyBackend(std::move(victim), [=](Tensor& y) { y.values<float>()[0] += offset; }) {}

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
    return [this, operand](const Frame& frame) {
      Tensor result = Tensor::view(operand.type, {operand.size()}, frame.at<void>(operand.address));
      damage_(result);
    };
  }

  std::shared_ptr<const Backend> real_ = make_cpu_backend();
  std::string victim_;
  Damage damage_;
};

struct Trial {
  Graph source;
  Feeds feeds;
  std::vector<Pass> passes{all_passes().begin(), all_passes().end()};
  std::shared_ptr<const Backend> backend = make_cpu_backend();
  OptimizerOptions options;
  Precision precision = Precision::kFull;

  Verdict verify(Tolerance tolerance = {}) const {
    Graph graph = source;
    optimize(graph, options, passes);
    const Program program(std::move(graph), backend, {.precision = precision});
    return verify_program({source, options, passes}, program, feeds, tolerance);
  }
};

inline Trial trial_of(std::vector<Node> nodes, Feeds feeds,
                      std::vector<Initializer> constants = {}) {
  test::GraphBuilder builder;
  for (const auto& [name, tensor] : feeds) builder.input(name, tensor.shape(), tensor.type());
  Graph graph = builder.build(nodes.back().outputs);
  graph.nodes = std::move(nodes);
  graph.initializers = std::move(constants);
  return {std::move(graph), std::move(feeds)};
}

inline int replace_operator(GraphEditor& graph, std::string_view from, const std::string& to) {
  return graph.rewrite_each([&](const Node& node) {
    if (!node.is(from)) return false;
    Node changed = node;
    changed.op_type = to;
    graph.replace(node, std::move(changed));
    return true;
  });
}

inline Pass planted(int (*run)(GraphEditor&)) {
  return {"planted", OptimizationLevel::kBasic, run};
}

inline void expect_fault(const Verdict& verdict, Fault::Cause cause, std::string_view culprit,
                         std::string_view value) {
  EXPECT_FALSE(verdict.agrees());
  ASSERT_TRUE(verdict.fault);
  EXPECT_EQ(verdict.fault->cause, cause);
  EXPECT_EQ(verdict.fault->culprit, culprit);
  EXPECT_EQ(verdict.fault->value, value);
}

inline void expect_in_report(const Verdict& verdict, std::string_view in_text,
                             std::string_view in_json) {
  const VerifyResult result{.verdict = verdict};
  EXPECT_NE(verify_text(result, {}).find(in_text), std::string::npos) << verify_text(result, {});
  EXPECT_NE(verify_json(result).find(in_json), std::string::npos) << verify_json(result);
}

}  // namespace pellucid::test
