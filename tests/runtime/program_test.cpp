#include "runtime/program.h"

#include <cstring>
#include <numeric>
#include <set>

#include "ops/schema/reference_evaluator.h"
#include "ops/shapes/broadcast.h"
#include "runtime/backend.h"
#include "runtime/execute/plan_cache.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

/// Has no kernels, and counts how often it is asked for one.
class BareBackend final : public Backend {
 public:
  std::string_view provider() const override { return "Bare"; }
  bool lower(const Node& /*node*/, PlanBuilder& /*builder*/) const override {
    ++asked;
    return false;
  }
  Action copy(const Operand& from, const Operand& to) const override {
    return [=](const Frame& frame) {
      const int64_t width = bits_of(from.type) / 8;
      Shape index(from.shape.size());
      do {
        std::memcpy(frame.at<char>(to.address) + offset_of(index, to.strides) * width,
                    frame.at<char>(from.address) + offset_of(index, from.strides) * width, width);
      } while (next_index(index, from.shape));
    };
  }

  mutable int asked = 0;
};

class ProgramTest : public testing::Test {
 protected:
  Program make(const std::vector<std::string>& outputs, bool tune = true) const {
    return {graph.build(outputs), backend, {.tune = tune}};
  }

  /// Runs for all outputs, compares them with the reference evaluator's, and lists the kernels.
  static std::vector<std::string> check(const Program& program, const std::vector<Tensor>& values) {
    std::vector<const Tensor*> inputs;
    std::map<std::string, Tensor> feeds;
    for (const Tensor& value : values) {
      feeds[program.graph().inputs[inputs.size()].name] = value;
      inputs.push_back(&value);
    }
    std::vector<int> outputs(program.graph().outputs.size());
    std::iota(outputs.begin(), outputs.end(), 0);
    RunRecord record;
    const auto actual = program.run(inputs, outputs, &record);
    const auto expected = evaluate_graph(program.graph(), feeds);
    for (const int i : outputs) EXPECT_TRUE(is_close(actual[i], expected[i], 0));
    std::vector<std::string> kernels;
    for (const Span& span : record.spans) {
      if (span.step != nullptr) kernels.push_back(span.step->kernel);
    }
    return kernels;
  }

  using Kernels = std::vector<std::string>;
  std::string ints(const std::vector<int64_t>& values) { return graph.constant(integers(values)); }

  GraphBuilder graph;
  std::shared_ptr<BareBackend> backend = std::make_shared<BareBackend>();
  Random random{3};
};

TEST_F(ProgramTest, PlansOnceForEachShape) {
  const Program program = make({graph.add("Relu", {graph.input("x", {-1})})});
  for (const int64_t size : {3, 5, 3, 5, 3}) check(program, {random.tensor({size})});
  EXPECT_EQ(backend->asked, 2);
}

TEST_F(ProgramTest, ShapeArithmeticIsDoneWhilePlanning) {
  const auto x = graph.input("x", {-1, -1});
  const auto turned = graph.add("Gather", {graph.add("Shape", {x}), ints({1, 0})});
  const Program program = make({graph.add("Neg", {graph.add("Reshape", {x, turned})})});
  EXPECT_EQ(check(program, {random.tensor({2, 3})}),
            (Kernels{"planned", "planned", "view", "reference"}));
}

TEST_F(ProgramTest, ViewsChainWithOneCopyAtTheEnd) {
  auto value = graph.add("Transpose", {graph.input("x", {4, 6})});
  value = graph.add("Slice", {value, ints({5}), ints({-9}), ints({0}), ints({-2})});
  value = graph.add("Expand", {value, ints({2, 3, 4})});
  value =
      graph.add_many("Split", {value}, 2, {{"axis", int64_t{2}}, {"num_outputs", int64_t{2}}})[1];
  const Tensor x = random.tensor({4, 6});
  EXPECT_EQ(check(make({value}), {x}), (Kernels{"view", "view", "view", "view", "copy"}));
  EXPECT_EQ(check(make({value}, false), {x}), Kernels(4, "view"));
}

TEST_F(ProgramTest, PlanningResumesAfterAShapeThatDependsOnData) {
  const auto x = graph.add("Relu", {graph.input("x", {6})});
  const auto places = graph.add("Squeeze", {graph.add("NonZero", {x}), ints({0})});
  const Program program = make({graph.add("Neg", {graph.add("Gather", {x, places})}), x});
  check(program, {floats({6}, {1, -1, 2, -2, 3, -3})});
  check(program, {floats({6}, {-1, -1, -2, -2, -3, -3})});
  const int asked = backend->asked;
  check(program, {floats({6}, {-1, 4, 5, 6, -3, -3})});
  EXPECT_EQ(backend->asked, asked);
}

TEST_F(ProgramTest, BranchesReadOuterValuesAndDifferInShape) {
  const auto x = graph.add("Neg", {graph.input("x", {3})});
  const auto branch = [](const Node& node) {
    return std::make_shared<const Graph>(Graph{.outputs = {{"inner"}}, .nodes = {node}});
  };
  const auto chosen = graph.add(
      "If", {graph.input("condition", {}, ElementType::kBool)},
      {{"then_branch", branch(make_node("Concat", {x, x}, {"inner"}, {{"axis", int64_t{0}}}))},
       {"else_branch", branch(make_node("Mul", {x, graph.constant(floats({}, {2}))}, {"inner"}))}});
  const Program program = make({graph.add("Abs", {chosen})});
  for (const bool condition : {true, false, true}) {
    check(program, {random.tensor({3}), Tensor::of<bool>({}, {condition})});
  }
}

TEST_F(ProgramTest, OutputsShareMemoryWithNothing) {
  const auto x = graph.input("x", {4});
  const auto y = graph.add("Neg", {x});
  const Tensor weight = floats({1}, {7});
  const Program program = make({x, y, graph.add("Identity", {y}), graph.constant(weight)});
  const Tensor input = random.tensor({4});
  std::set<const std::byte*> places{input.data(), weight.data()};
  const auto first = program.run(std::vector{&input}, std::vector{0, 1, 1, 2, 3});
  const auto second = program.run(std::vector{&input}, std::vector{0, 1, 1, 2, 3});
  for (size_t i = 0; i < 5; ++i) places.insert({first[i].data(), second[i].data()});
  EXPECT_EQ(places.size(), 12U);
}

TEST_F(ProgramTest, OnlyWhatTheRequestedOutputsNeedIsRun) {
  const auto x = graph.input("x", {4});
  const Program program = make({graph.add("Neg", {x}), graph.add("Abs", {graph.add("Exp", {x})})});
  const Tensor input = random.tensor({4});
  program.run(std::vector{&input}, std::vector{0});
  EXPECT_EQ(backend->asked, 1);
}

TEST_F(ProgramTest, WorksAfterAFailedRun) {
  const Program program = make({graph.add("Gather", {graph.constant(floats({2}, {5, 6})),
                                                     graph.input("i", {1}, ElementType::kInt64)})});
  const Tensor outside = integers({2});
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "(Gather)",
                         [&] { program.run(std::vector{&outside}, std::vector{0}); }));
  check(program, {integers({1})});
}

TEST(PlanCache, DropsTheLeastRecentlyUsed) {
  PlanCache cache(2);
  const auto plan = std::make_shared<const Plan>();
  cache.insert({1}, plan);
  cache.insert({2}, plan);
  cache.find({1});
  cache.insert({3}, plan);
  EXPECT_TRUE(cache.find({1}));
  EXPECT_FALSE(cache.find({2}));
}

}  // namespace
}  // namespace pellucid::test
