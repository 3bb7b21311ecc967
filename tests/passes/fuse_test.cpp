#include <algorithm>
#include <array>

#include "passes/rewrite_check.h"

namespace pellucid::test {
namespace {

using Names = std::vector<std::string>;

/// erf(x / divisor) + 1
std::string erf_term(Builder& b, const std::string& x, const std::string& divisor) {
  return b.add("Add", {b.add("Erf", {b.add("Div", {x, divisor})}), b.number(1)});
}

std::string gelu(Builder& b, const std::string& x, const std::string& divisor) {
  return b.add("Mul", {b.add("Mul", {x, erf_term(b, x, divisor)}), b.number(0.5F)});
}

std::string gelu_tanh(Builder& b, const std::string& x, const std::string& cube) {
  const std::string sum = b.add("Add", {x, b.add("Mul", {b.number(0.044715F), cube})});
  const std::string tanh = b.add("Tanh", {b.add("Mul", {b.number(0.7978846F), sum})});
  return b.add("Mul", {b.number(0.5F), b.add("Mul", {x, b.add("Add", {b.number(1), tanh})})});
}

std::string silu(Builder& b, const std::string& x) {
  return b.add("Mul", {x, b.add("Sigmoid", {x})});
}

std::string conv(Builder& b, const std::string& x) {
  return b.add("Conv", {x, b.weights({2, 2, 1, 1})});
}

TEST(FuseActivations, MatchesGeluInEveryOrderAndGrouping) {
  std::array order = {0, 1, 2};
  do {
    for (const bool leading : {true, false}) {
      Builder b;
      const std::string x = b.input("x", {-1, 5});
      const Names terms = {x, b.number(0.5F, {1}), erf_term(b, x, b.number(1.41421F))};
      Names last = {b.add("Mul", {terms[order[0]], terms[order[1]]}), terms[order[2]]};
      if (!leading) std::ranges::reverse(last);
      expect_rewrite(b.build({b.add("Mul", last)}), "Gelu(Div Erf Add Mul Mul)");
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST(FuseActivations, DescribesTheFusedNode) {
  Builder b;
  const std::string x = b.input("x", {-1, 5});
  const std::string half = b.number(0.5F);
  const std::string scale = b.number(0.70710678F);
  const std::string one = b.number(1);
  const std::string half_x = b.add("Mul", {half, x});
  const std::string erf = b.add("Erf", {b.add("Mul", {scale, x})});
  const std::string y = b.add("Mul", {half_x, b.add("Add", {one, erf})});
  const Node fused = expect_robust_rewrite(b.build({y}), "Gelu(Mul Mul Erf Add Mul)").nodes.at(0);
  EXPECT_EQ(fused.domain, kFusedDomain);
  EXPECT_EQ(fused.opset, 1);
  EXPECT_EQ(fused.inputs, (Names{x, half, scale, one}));
  EXPECT_EQ(fused.origin.op_type, "Erf");
  EXPECT_EQ(fused.origin.index, 2);
  EXPECT_EQ(fused.origin.source_nodes, (Names{"Mul_0", "Mul_1", "Erf_2", "Add_3", "Mul_4"}));
  EXPECT_EQ(fused.body.at(0).origin.source_nodes, Names{"Mul_0"});
}

TEST(FuseActivations, MatchesEachFormula) {
  Builder b;
  const std::string x = b.input("x", {-1, 5});
  expect_robust_rewrite(b.build({silu(b, x)}), "Silu(Sigmoid Mul)");
  expect_robust_rewrite(b.build({gelu(b, x, b.number(1.4142135F))}), "Gelu(Div Erf Add Mul Mul)");
  expect_robust_rewrite(b.build({gelu_tanh(b, x, b.add("Pow", {x, b.number(3)}))}),
                        "GeluTanh(Pow Mul Add Mul Tanh Add Mul Mul)");
  expect_robust_rewrite(b.build({gelu_tanh(b, x, b.add("Mul", {x, b.add("Mul", {x, x})}))}),
                        "GeluTanh(Mul Mul Mul Add Mul Tanh Add Mul Mul)");

  const std::string square = b.add("Mul", {b.add("Mul", {b.number(0.044715F), x}), x});
  const std::string factor = b.add("Add", {b.number(1), square});
  const std::string inner = b.add("Mul", {b.add("Mul", {x, b.number(0.797885F)}), factor});
  const std::string sum = b.add("Add", {b.number(1), b.add("Tanh", {inner})});
  expect_robust_rewrite(b.build({b.add("Mul", {b.add("Mul", {b.number(0.5F), x}), sum})}),
                        "GeluTanh(Mul Mul Add Mul Mul Tanh Add Mul Mul)");

  // A product on either side is no part of the formula.
  expect_robust_rewrite(b.build({b.add("Mul", {silu(b, b.add("Mul", {x, x})), x})}),
                        "Mul Silu(Sigmoid Mul) Mul");
}

TEST(FuseActivations, RejectsNearMisses) {
  Builder b;
  const std::string x = b.input("x", {-1, 2});
  const auto expect_kept = [&](const Names& outputs) {
    Graph graph = b.build(outputs);
    optimize(graph, {.level = OptimizationLevel::kBasic});
    expect_rewrite(graph, outline(graph));
  };
  expect_kept({gelu(b, x, b.number(1.415F))});
  expect_kept({gelu(b, x, b.number(1.4142135F, {1, 1, 1}))});
  expect_kept({gelu(b, x, b.constant(floats({2}, {1.4142135F, 2})))});
  expect_kept({gelu_tanh(b, x, b.add("Pow", {x, b.number(3.000001F)}))});
  expect_kept({gelu_tanh(b, x, b.add("Mul", {x, x}))});
  expect_kept({b.add("Mul", {b.input("z", {-1, 2}), b.add("Sigmoid", {x})})});
  expect_kept({b.add("Mul", {x, b.add("Sigmoid", {b.add("Mul", {x, b.number(1.702F)})})})});
  expect_kept({silu(b, b.input("d", {2}, ElementType::kFloat64))});
  const std::string gate = b.add("Sigmoid", {x});
  expect_kept({b.add("Mul", {x, gate}), gate});
  const std::string half = b.add("Mul", {x, b.number(0.5F)});
  expect_kept({b.add("Mul", {half, erf_term(b, x, b.number(1.4142135F))}), half});
}

TEST(FuseEpilogues, TakesEachActivation) {
  Builder b;
  const std::string y = conv(b, b.input("x", {-1, 2, 3, 3}));
  const auto expect_taken = [&](const std::string& result, const std::string& activation) {
    expect_robust_rewrite(b.build({result}), "FusedConv(Conv " + activation + ")");
  };
  for (const char* op_type : {"Relu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Gelu"}) {
    expect_taken(b.add(op_type, {y}), op_type);
  }
  expect_taken(b.add("LeakyRelu", {y}, {{"alpha", 0.3F}}), "LeakyRelu");
  expect_taken(b.add("Clip", {y, "", b.number(0.5F)}), "Clip");
  expect_taken(b.add("PRelu", {y, b.weights({2, 1, 1})}), "PRelu");
  expect_taken(silu(b, y), "Silu(Sigmoid Mul)");
  expect_taken(gelu(b, y, b.number(1.4142135F)), "Gelu(Div Erf Add Mul Mul)");
}

TEST(FuseEpilogues, TakesTwoAddsAndOneActivation) {
  Builder b;
  const std::string x = b.input("x", {-1, 3});
  const std::string w = b.weights({3, 3});
  const std::string bias = b.weights({3});
  const std::string y = b.add("Add", {b.add("Add", {bias, b.add("MatMul", {x, w})}), x});
  const std::string relu = b.add("Relu", {y});
  const Node fused = expect_robust_rewrite(b.build({b.add("Tanh", {relu})}),
                                           "FusedMatMul(MatMul Add Add Relu) Tanh")
                         .nodes.at(0);
  EXPECT_EQ(fused.inputs, (Names{x, w, bias}));
  EXPECT_EQ(fused.origin.name, "MatMul_0");
  EXPECT_EQ(fused.origin.source_nodes, (Names{"MatMul_0", "Add_1", "Add_2", "Relu_3"}));
  expect_rewrite(b.build({b.add("Add", {y, x})}), "FusedMatMul(MatMul Add Add) Add");
  expect_rewrite(b.build({b.add("Add", {relu, x})}), "FusedMatMul(MatMul Add Add Relu) Add");

  const std::string gemm = b.add("Gemm", {x, w, bias}, {{"beta", 0.5F}, {"transB", int64_t{1}}});
  expect_robust_rewrite(b.build({b.add("Add", {gemm, b.number(2, {1, 1, 1})})}),
                        "FusedMatMul(Gemm Add)");
}

TEST(FuseEpilogues, WaitsForTheResidual) {
  Builder b;
  const std::string x = b.input("x", {-1, 2, 3, 3});
  const std::string first = conv(b, x);
  expect_robust_rewrite(b.build({b.add("Add", {first, b.add("Abs", {x})})}),
                        "Abs FusedConv(Conv Add)");
  const std::string second = conv(b, x);
  for (const Names& terms : {Names{first, second}, Names{second, first}}) {
    const Graph optimized = expect_robust_rewrite(b.build({b.add("Relu", {b.add("Add", terms)})}),
                                                  "Conv FusedConv(Conv Add Relu)");
    EXPECT_EQ(optimized.nodes.at(0).outputs, Names{first});
  }
}

TEST(FuseEpilogues, KeepsOldBroadcasts) {
  Builder b(6);
  const std::string y = b.add("Add", {conv(b, b.input("x", {-1, 2, 2, 2})), b.weights({2})},
                              {{"broadcast", int64_t{1}}, {"axis", int64_t{1}}});
  expect_robust_rewrite(b.build({b.add("Clip", {silu(b, y)}, {{"max", 0.5F}})}),
                        "FusedConv(Conv Add Silu(Sigmoid Mul)) Clip");
}

TEST(FuseEpilogues, RejectsNearMisses) {
  Builder b;
  const std::string x = b.input("x", {-1, 2, 3, 3});
  const std::string y = conv(b, x);
  expect_rewrite(b.build({b.add("Add", {y, y})}), "Conv Add");
  expect_rewrite(b.build({b.add("PRelu", {x, y})}), "Conv PRelu");
  expect_rewrite(b.build({b.add("Relu", {y}), y}), "Conv Relu");
  expect_rewrite(b.build({b.add("Relu", {y}), b.add("Abs", {y})}), "Conv Relu Abs");
  const std::string d = b.input("d", {2, 2}, ElementType::kFloat64);
  expect_rewrite(b.build({b.add("Relu", {b.add("MatMul", {d, d})})}), "MatMul Relu");
}

TEST(FuseEpilogues, RenamesInsideBodies) {
  Builder b;
  const std::string x = b.input("x", {-1, 2, 3, 3});
  Graph graph = b.build({silu(b, b.add("Add", {conv(b, x), b.input("z", {-1, 2, 3, 3})}))});
  optimize(graph, {.level = OptimizationLevel::kExtended});
  graph.inputs.pop_back();
  graph.nodes.insert(graph.nodes.begin(), make_node("Identity", {x}, {"z"}));
  graph.nodes.push_back(make_node("Identity", {graph.outputs[0].name}, {"y"}));
  graph.outputs = {{"y"}};
  expect_rewrite(graph, "FusedConv(Conv Add Silu(Sigmoid Mul))");
}

}  // namespace
}  // namespace pellucid::test
