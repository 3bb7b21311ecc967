#include "ops/schema/reference_evaluator.h"
#include "passes/passes.h"
#include "passes/rewrite_check.h"

namespace pellucid::test {
namespace {

using Names = std::vector<std::string>;
using Ints = std::vector<int64_t>;

std::string batch_norm(Builder& b, const std::string& x, Attributes attributes = {}) {
  return b.add("BatchNormalization",
               {x, b.weights({3}), b.weights({3}), b.weights({3}), b.weights({3}, 0.1F)},
               std::move(attributes));
}

TEST(Optimizer, LevelsAddPasses) {
  Builder b;
  const std::string x = b.add("Identity", {b.input("x", {-1, 3})});
  Graph graph = b.build({b.add("Relu", {b.add("MatMul", {x, b.weights({3, 2})})})});
  expect_rewrite(graph, "Identity MatMul Relu", OptimizationLevel::kNone);
  expect_rewrite(graph, "MatMul Relu", OptimizationLevel::kBasic);
  expect_rewrite(graph, "FusedMatMul(MatMul Relu)", OptimizationLevel::kAll);

  GraphEditor editor(graph);
  std::string counts;
  for (const Pass& pass : all_passes()) {
    const int count = pass.run(editor);
    if (count > 0) counts += std::string(pass.name) + "=" + std::to_string(count) + " ";
  }
  EXPECT_EQ(counts, "remove_no_ops=1 fuse_epilogues=1 ");
}

TEST(Optimizer, AnUnknownPassIsAnErrorThatListsTheKnownOnes) {
  Graph graph;
  try {
    optimize(graph, {.level = OptimizationLevel::kNone, .disabled_passes = {"fold_all"}});
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kInvalidArgument);
    for (const Pass& pass : all_passes()) {
      EXPECT_NE(std::string_view(error.what()).find(pass.name), std::string_view::npos);
    }
  }
}

TEST(Optimizer, WorksInsideSubgraphs) {
  Builder b;
  const std::string x = b.add("Identity", {b.input("x", {-1, 2, 4, 4})});
  const std::string w = b.add("Neg", {b.weights({3, 2, 1, 1})});
  Builder inner;
  const Graph deep =
      inner.build({inner.add("Relu", {batch_norm(inner, inner.add("Conv", {x, w}))})});
  Builder other;
  const Graph plain = other.build({other.add("Conv", {other.add("Identity", {x}), w})});
  expect_robust_rewrite(b.build({b.choose(deep, plain)}), "If{FusedConv(Conv Relu)}{Conv}");
}

TEST(Optimizer, UsesWhatASubgraphLetsGo) {
  Builder b;
  const std::string y = b.add("MatMul", {b.input("x", {2, 3}), b.weights({3, 3})});
  Builder inner;
  const Graph branch = inner.build({inner.add("Shape", {y})});
  expect_rewrite(b.build({b.add("Relu", {y}), b.choose(branch, branch)}),
                 "FusedMatMul(MatMul Relu) If{}{}");
}

TEST(RemoveUnused, KeepsOnlyWhatOutputsNeed) {
  Builder b;
  const std::string x = b.input("x", {-1, 4});
  b.input("unread", {1});
  b.weights({2});
  b.add("Abs", {b.add("Mul", {x, b.weights({4})})});
  const Names halves = b.add_many("Split", {x, b.ints({2, 2})}, 2, {{"axis", int64_t{1}}});
  const std::string kept = b.weights({1});
  Graph graph = b.build({halves[1], x, kept, kept});
  graph.value_info = {{graph.nodes[0].outputs[0]}, {halves[0]}};
  const Graph optimized = expect_robust_rewrite(graph, "Split");
  EXPECT_EQ(optimized.initializers.size(), 2);
  ASSERT_EQ(optimized.value_info.size(), 1);
  EXPECT_EQ(optimized.value_info[0].name, halves[0]);
}

TEST(FoldConstants, FoldsConstantsAndKnownShapes) {
  Builder b;
  const std::string x = b.input("x", {-1, 6});
  const std::string two = b.add("Constant", {}, {{"value", integers({2})}});
  const std::string width = b.add("Gather", {b.add("Shape", {x}), b.ints({1})});
  const std::string shape =
      b.add("Concat", {b.ints({0}), two, b.add("Div", {width, two})}, {{"axis", int64_t{0}}});
  const std::string scale = b.add("Sqrt", {b.weights({3}, 0.1F)});
  expect_robust_rewrite(b.build({b.add("Mul", {b.add("Reshape", {x, shape}), scale}), scale}),
                        "Reshape Mul");
}

TEST(FoldConstants, KeepsTheShapeOfAFreeDimension) {
  Builder b;
  expect_rewrite(b.build({b.add("Shape", {b.input("x", {-1, 6})})}), "Shape");
}

TEST(FoldConstants, LearnsShapesFromLargeConstants) {
  Builder b;
  const std::string found = b.add("NonZero", {b.add("Neg", {b.weights({50'000}, 0.5F)})});
  const std::string sum = b.add("Add", {found, b.input("x", {}, ElementType::kInt64)});
  expect_rewrite(b.build({b.add("Shape", {sum})}), "");
}

TEST(FoldConstants, SharedWeightsKeepOneName) {
  Builder b;
  const std::string w = b.weights({3});
  const std::string y = b.add("Mul", {b.input("x", {3}), b.add("Identity", {w})});
  EXPECT_EQ(expect_robust_rewrite(b.build({b.add("Sub", {y, w})}), "Mul Sub").initializers.size(),
            1);
}

TEST(FoldConstants, BoundsGrowth) {
  Builder b;
  expect_rewrite(b.build({b.add("ConstantOfShape", {b.ints({4, 4})}),
                          b.add("ConstantOfShape", {b.ints({0, 4})})}),
                 "");
  Graph huge = b.build({b.add("ConstantOfShape", {b.ints({1 << 20, 1 << 20})}),
                        b.add("Expand", {b.number(1), b.ints({1 << 10, 1 << 10})})});
  optimize(huge, {.level = OptimizationLevel::kBasic});
  EXPECT_EQ(outline(huge), "ConstantOfShape Expand");

  // No one of these nodes writes more than it reads, but together they would fill any memory.
  std::string doubled = b.constant(Tensor::of<bool>({1}, {true}));
  for (int i = 0; i < 40; ++i) {
    doubled = b.add("Concat", {doubled, b.add("Not", {doubled})}, {{"axis", int64_t{0}}});
  }
  Graph growing = b.build({doubled});
  optimize(growing, {.level = OptimizationLevel::kBasic});
  for (const Initializer& constant : growing.initializers) {
    EXPECT_LE(constant.value.size(), 1 << 25);
  }
}

TEST(FoldConstants, LeavesAFailingNodeToTheRun) {
  Builder b;
  const std::string data = b.weights({2, 50'000});
  Graph graph = b.build({b.add("Gather", {data, b.add("Neg", {b.ints({-5})})})});
  optimize(graph, {.level = OptimizationLevel::kBasic});
  EXPECT_EQ(outline(graph), "Gather");
  EXPECT_THROW(evaluate_graph(graph, {}), Error);
}

TEST(RemoveNoOps, RemovesEachKind) {
  Builder b;
  std::string y = b.add("Abs", {b.input("x", {-1, 3})});
  y = b.add("Identity", {y});
  y = b.add_many("Dropout", {y, b.number(0.5F), b.constant(Tensor::of<bool>({}, {false}))}, 2)[0];
  y = b.add("Cast", {y}, {{"to", int64_t{1}}});
  y = b.add("Transpose", {y}, {{"perm", Ints{0, 1}}});
  y = b.add("Pad", {y, b.ints({0, 0, 0, 0})});
  y = b.add("Concat", {b.add("Max", {y})}, {{"axis", int64_t{1}}});
  y = b.add("Div", {b.add("Mul", {b.number(1, {1, 1}), y}), b.number(1)});
  y = b.add("Sub", {b.add("Add", {y, b.number(-0.0F)}), b.number(0)});
  expect_robust_rewrite(b.build({y}), "Abs");

  Builder fixed;
  y = fixed.add("Flatten", {fixed.add("Abs", {fixed.input("x", {2, 3})})});
  y = fixed.add("Expand", {fixed.add("Reshape", {y, fixed.ints({-1, 3})}), fixed.ints({3})});
  y = fixed.add("Slice", {y, fixed.ints({0}), fixed.ints({9})});
  expect_robust_rewrite(fixed.build({y}), "Abs");
}

TEST(RemoveNoOps, KeepsWhatOnlyLooksLikeOne) {
  Builder b;
  const std::string x = b.input("x", {3, 3});
  const auto expect_kept = [&](const std::string& op_type, const Names& inputs,
                               const Attributes& attributes = {}) {
    expect_rewrite(b.build({b.add("Abs", {b.add(op_type, inputs, attributes)})}), op_type + " Abs");
  };
  expect_kept("Transpose", {x});
  expect_kept("Cast", {x}, {{"to", int64_t{6}}});
  expect_kept("Mul", {x, b.number(1, {1, 1, 1})});
  expect_kept("Div", {b.number(1), x});
  expect_kept("Sub", {b.number(0), x});
  expect_kept("Add", {x, b.number(0)});
  expect_kept("Pad", {x, b.ints({1, 0, -1, 0})});
  expect_kept("Slice", {x, b.ints({-1}), b.ints({-9}), b.ints({0}), b.ints({-1})});
  expect_kept("Expand", {x, b.ints({1, 3, 3})});
  expect_rewrite(b.build(b.add_many("Dropout", {b.add("Abs", {x})}, 2)), "Abs Dropout");
}

TEST(RemoveNoOps, OutputsKeepTheirNames) {
  Builder b;
  const std::string x = b.input("x", {-1, 3});
  expect_robust_rewrite(b.build({b.add("Identity", {b.add("Identity", {x})}), x}), "Identity");
  const std::string y = b.add("Abs", {x});
  expect_robust_rewrite(b.build({b.add("Identity", {y}), b.add("Identity", {y})}), "Abs Identity");
}

TEST(RemoveNoOps, CopesWithANameThatASubgraphUses) {
  Builder b;
  const std::string y = b.add("Abs", {b.input("x", {3})});
  const Graph branch{.outputs = {{"sum"}},
                     .nodes = {make_node("Neg", {y}, {"z"}), make_node("Add", {"z", y}, {"sum"})}};
  Graph graph = b.build({b.choose(branch, branch), "z"});
  graph.nodes.push_back(make_node("Identity", {y}, {"z"}));
  expect_rewrite(graph, "Abs If{Neg Add}{Neg Add}");
}

TEST(FoldBatchNorms, FoldsWithAndWithoutBias) {
  for (const int opset : {6, 9, 15}) {
    Builder b(opset);
    Attributes attributes = {{"epsilon", 0.25F}};
    if (opset == 6) attributes.set("is_test", int64_t{1});
    std::string y = b.add("Conv", {b.input("x", {-1, 2, 4, 4}), b.weights({3, 2, 3, 3})});
    y = batch_norm(b, y, attributes);
    y = b.add("Conv", {y, b.weights({3, 1, 1, 1}), b.weights({3})}, {{"group", int64_t{3}}});
    y = batch_norm(b, batch_norm(b, y, attributes), attributes);
    const Graph optimized = expect_robust_rewrite(b.build({y}), "Conv Conv");
    EXPECT_EQ(optimized.nodes.back().origin.name, "Conv_2");
    EXPECT_EQ(optimized.nodes.back().origin.source_nodes,
              (Names{"Conv_2", "BatchNormalization_3", "BatchNormalization_4"}));
  }
}

TEST(FoldBatchNorms, SharedWeightsGetNewNames) {
  Builder b;
  const std::string w = b.weights({3, 2, 1, 1});
  const std::string shared = b.weights({3}, 0.1F);
  const std::string x = b.input(w + "_1", {-1, 2, 4, 4});  // The first name that a pass would try.
  const std::string y = b.add("Conv", {x, w, shared});
  expect_robust_rewrite(
      b.build({b.add("BatchNormalization", {y, shared, shared, shared, shared}),
               batch_norm(b, b.add("Conv", {x, w})), b.add("Conv", {b.add("Abs", {x}), w})}),
      "Conv Conv Abs Conv");
}

TEST(FoldBatchNorms, KeepsWhatItCannotFold) {
  Builder b;
  const std::string y = b.add("Conv", {b.input("x", {2, 2, 4, 4}), b.weights({3, 2, 1, 1})});
  const std::string p = b.weights({3}, 0.1F);
  const std::string zero = b.constant(floats({3}, {0, 0, 0}));
  const std::string kept = "Conv BatchNormalization";
  expect_rewrite(b.build({batch_norm(b, y), y}), kept);
  expect_rewrite(b.build({b.add("BatchNormalization", {y, p, p, p, zero}, {{"epsilon", 0.0F}})}),
                 kept);
  const Names training =
      b.add_many("BatchNormalization", {y, p, p, p, p}, 3, {{"training_mode", int64_t{1}}});
  expect_rewrite(b.build({training[0]}), kept);
}

}  // namespace
}  // namespace pellucid::test
