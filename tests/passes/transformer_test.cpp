// What the fused forms promise to back ends, and shape arithmetic on free dimensions.

#include "core/numeric/convert.h"
#include "passes/rewrite_check.h"

namespace pellucid::test {
namespace {

using Ints = std::vector<int64_t>;

const std::string& input_named_by(const Node& node, std::string_view role) {
  return node.inputs.at(node.attributes.required<int64_t>(role));
}

std::string size_of(Builder& b, const std::string& x, int64_t axis) {
  return b.add("Gather", {b.add("Shape", {x}), b.ints({axis})});
}

std::string list(Builder& b, std::vector<std::string> parts) {
  return b.add("Concat", std::move(parts), {{"axis", int64_t{0}}});
}

TEST(FuseNorms, DescribesTheFusedNode) {
  Builder b(17);
  const std::string x = b.input("x", {-1, 2, 3});
  const auto mean = [&](const std::string& a) {
    return b.add("ReduceMean", {a}, {{"axes", Ints{1, 2}}});
  };
  const std::string centred = b.add("Sub", {x, mean(x)});
  const std::string variance =
      b.add("Add", {mean(b.add("Mul", {centred, centred})), b.number(0.25F)});
  const std::string y = b.add("Div", {centred, b.add("Sqrt", {variance})});
  const std::string bias = b.weights({1, 2, 3});
  const std::string body = "LayerNorm(ReduceMean Sub Mul ReduceMean Add Sqrt Div";
  const Node fused =
      expect_robust_rewrite(b.build({b.add("Add", {bias, y})}), body + " Add)").nodes.at(0);
  EXPECT_EQ(fused.inputs.at(0), x);
  EXPECT_EQ(fused.attributes.integer("axis", 0), -2);
  EXPECT_EQ(fused.attributes.real("epsilon", 0), 0.25F);
  EXPECT_FALSE(fused.attributes.has("scale"));
  EXPECT_EQ(input_named_by(fused, "bias"), bias);
  expect_rewrite(b.build({b.add("Mul", {y, b.weights({3})})}), body + ") Mul");
}

TEST(FuseAttention, DescribesTheFusedNode) {
  Builder b;
  const std::string x = b.input("x", {-1, 3, 3});
  const std::string key = b.input("key", {3, 3});
  const std::string mask = b.input("mask", {3});
  const std::string scores = b.add("MatMul", {b.add("Mul", {b.number(3), x}), key});
  const std::string weights =
      b.add("Softmax", {b.add("Add", {mask, b.add("Div", {scores, b.number(4)})})});
  const Node fused = expect_robust_rewrite(b.build({b.add("MatMul", {weights, x})}),
                                           "Attention(Mul MatMul Div Add Softmax MatMul)")
                         .nodes.at(0);
  EXPECT_EQ(input_named_by(fused, "query"), x);
  EXPECT_EQ(input_named_by(fused, "key"), key);
  EXPECT_EQ(input_named_by(fused, "value"), x);
  EXPECT_EQ(input_named_by(fused, "mask"), mask);
  EXPECT_EQ(fused.attributes.real("scale", 0), 0.75F);
  EXPECT_FALSE(fused.attributes.flag("zeroes_nan"));
  expect_rewrite(b.build({b.add("MatMul", {weights, mask})}), "Mul MatMul Div Add Softmax MatMul");
}

TEST(FoldShapes, MakesTargetsConstant) {
  for (const int64_t allow_zero : {0, 1}) {
    Builder b;
    const std::string x = b.input("x", {-1, -1, 6});
    const std::string target = list(b, {size_of(b, x, 0), size_of(b, x, 1), b.ints({2, 3})});
    const Graph graph =
        b.build({b.add("Reshape", {b.add("Abs", {x}), target}, {{"allowzero", allow_zero}})});
    EXPECT_EQ(to_integers(expect_robust_rewrite(graph, "Abs Reshape").initializers.at(0).value),
              (Ints{0, 0, 2, 3}));
  }
}

TEST(FoldShapes, SeesThatComputedSizesAreShared) {
  Builder b;
  const std::string sum = b.add("Add", {b.input("x", {-1, 6}), b.input("z", {-1, 6})});
  const std::string target = list(b, {size_of(b, sum, 0), b.ints({2, 3})});
  expect_robust_rewrite(b.build({b.add("Reshape", {b.add("Abs", {sum}), target})}),
                        "Add Abs Reshape");
}

TEST(FoldShapes, KeepsATargetThatAnEmptyBatchWouldMakeAmbiguous) {
  Builder b;
  const std::string x = b.input("x", {-1, -1, 6});
  const std::string width = b.add("Mul", {size_of(b, x, 1), b.ints({6})});
  expect_rewrite(b.build({b.add("Reshape", {x, list(b, {b.ints({0}), width})})}),
                 "Shape Gather Mul Concat Reshape");
}

TEST(FoldShapes, ComputesASizeOnce) {
  Builder b;
  const std::string x = b.input("x", {-1, 6});
  const std::string first = size_of(b, x, 0);
  const std::string again = size_of(b, b.add("Transpose", {x}), 1);
  const std::string other = size_of(b, b.input("z", {-1, 6}), 0);
  expect_robust_rewrite(b.build({list(b, {first, again, other})}),
                        "Shape Gather Shape Gather Concat");
}

}  // namespace
}  // namespace pellucid::test
