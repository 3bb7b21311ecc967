#include "ops/schema/reference_evaluator.h"

#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

TEST(ReferenceEvaluator, RunsBodiesAndTheChosenBranch) {
  GraphBuilder b;
  const std::string y = b.add("Neg", {b.input("x", {2})});
  const Graph twice{.outputs = {{"t"}},
                    .nodes = {{.op_type = "Twice",
                               .inputs = {y},
                               .outputs = {"t"},
                               .domain = std::string(kFusedDomain),
                               .body = {make_node("Add", {y, y}, {"t"})}}}};
  const Graph constant{.outputs = {{"c"}}, .initializers = {{"c", floats({1}, {7})}}};
  const Graph graph = b.build({b.add("If", {b.input("flag", {}, ElementType::kBool)},
                                     {{"then_branch", std::make_shared<const Graph>(twice)},
                                      {"else_branch", std::make_shared<const Graph>(constant)}})});
  const auto run = [&](const Tensor& flag) {
    return evaluate_graph(graph, {{"x", floats({2}, {1, 2})}, {"flag", flag}}).at(0);
  };
  EXPECT_TRUE(is_close(run(Tensor::of<bool>({}, {true})), floats({2}, {-2, -4})));
  EXPECT_TRUE(is_close(run(Tensor::of<bool>({}, {false})), floats({1}, {7})));
  EXPECT_TRUE(fails_with(ErrorKind::kRuntime, "one bool", [&] { run(Tensor::of<bool>({0}, {})); }));
}

TEST(ReferenceEvaluator, FeedsOverrideDefaults) {
  Graph graph{.inputs = {{"x"}}, .outputs = {{"x"}, {"x"}}};
  const Tensor one = floats({}, {1});
  const Tensor two = floats({}, {2});
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "'x' is missing",
                         [&] { evaluate_graph(graph, {}); }));
  graph.initializers = {{"x", one}};
  EXPECT_TRUE(is_close(evaluate_graph(graph, {}).at(1), one));
  EXPECT_TRUE(is_close(evaluate_graph(graph, {{"x", two}}).at(1), two));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, "no input 'z'",
                         [&] { evaluate_graph(graph, {{"z", two}}); }));
}

}  // namespace
}  // namespace pellucid::test
