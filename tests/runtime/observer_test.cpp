#include "runtime/execute/observer.h"

#include <numeric>

#include "runtime/backend.h"
#include "runtime/plan/plan_description.h"
#include "runtime/program.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid {
namespace {

using test::floats;

/// Has no kernels, and copies floats.
class PlainBackend : public Backend {
 public:
  std::string_view provider() const override { return "plain"; }
  bool lower(const Node& /*node*/, PlanBuilder& /*builder*/) const override { return false; }
  Action copy(const Operand& from, const Operand& to) const override {
    return [=](const Frame& frame) {
      Shape index(from.rank());
      const auto element = [&](const Operand& in) {
        return frame.at(in.address) +
               std::inner_product(index.begin(), index.end(), in.strides.begin(), int64_t{});
      };
      do {
        *element(to) = *element(from);
      } while (next_index(index, from.shape));
    };
  }
};

class ProgramWithBreak : public testing::Test {
 protected:
  static Graph graph() {
    test::GraphBuilder builder;
    const std::string turned = builder.add("Transpose", {builder.input("x", {2, 3})});
    const std::string found = builder.add("NonZero", {builder.add("Relu", {turned})});
    return builder.build({builder.add("Neg", {found})});
  }

  const Program program_{graph(), std::make_shared<PlainBackend>(), {}};
  const Tensor x_ = floats({2, 3}, {1, -2, -3, -4, -5, 6});
  const std::vector<const Tensor*> inputs_ = {&x_};
  const std::vector<int> outputs_ = {0};
};

TEST_F(ProgramWithBreak, IsDescribedUpToTheBreak) {
  const PlanDescription plan = program_.describe(inputs_, outputs_);
  ASSERT_EQ(plan.steps.size(), 3U);
  EXPECT_EQ(plan.steps[0].outputs[0].layout->strides, (Strides{1, 3}));
  EXPECT_EQ(plan.steps[1].info.kind, StepKind::kLayoutCopy);
  EXPECT_EQ(plan.steps[1].outputs[0].layout->strides, (Strides{2, 1}));
  EXPECT_GE(plan.arena_bytes, x_.byte_size());
  EXPECT_EQ(plan.breaks_at->op_type, "NonZero");
}

TEST_F(ProgramWithBreak, ShowsEveryStepWithRowMajorValues) {
  std::vector<ObservedStep> steps;
  const std::vector<Tensor> results = program_.run_observed(
      inputs_, outputs_, [&](const ObservedStep& step) { steps.push_back(step); });

  ASSERT_EQ(steps.size(), 5U);
  const Tensor turned = floats({3, 2}, {1, -4, -2, -5, -3, 6});
  EXPECT_TRUE(test::is_close(steps[0].outputs[0].tensor, turned, 0));
  EXPECT_TRUE(test::is_close(steps[1].outputs[0].tensor, turned, 0));
  EXPECT_TRUE(test::is_close(steps[2].inputs[0].tensor, turned, 0));
  EXPECT_EQ(steps[3].node->op_type, "NonZero");
  EXPECT_TRUE(test::is_close(steps[4].outputs[0].tensor, results[0], 0));
  EXPECT_TRUE(test::is_close(program_.run(inputs_, outputs_)[0], results[0], 0));
}

}  // namespace
}  // namespace pellucid
