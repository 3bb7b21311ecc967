#include "ops/shapes/inference.h"

#include "ops/schema/registry.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

using Ints = std::vector<int64_t>;

/// The shape inferred for `value`, with symbols as letters: "a 3 ?".
std::string dims_of(const GraphBuilder& b, const std::string& value) {
  const Fact fact = infer_graph(b.build({value})).facts.at(value);
  if (!fact.dims) return "no rank";
  std::string text;
  for (const Dim dim : *fact.dims) {
    if (!text.empty()) text += ' ';
    if (dim.is_number()) {
      text += std::to_string(dim.number());
    } else {
      text += dim.is_symbol() ? static_cast<char>('a' + dim.symbol_id()) : '?';
    }
  }
  return text;
}

TEST(Inference, SymbolsSurviveOnlyWhereTheyAreCertain) {
  GraphBuilder b;
  const std::string x = b.input("x", {-1, 2, -1, 8});
  const std::string w = b.constant(Random(1).tensor({4, 2, 3, 3}));
  EXPECT_EQ(dims_of(b, b.add("Conv", {x, w}, {{"pads", Ints{1, 1, 1, 1}}})), "a 4 b 8");
  EXPECT_EQ(dims_of(b, b.add("Conv", {x, w})), "a 4 ? 6");
  EXPECT_EQ(dims_of(b, b.add("Add", {x, x})), "a 2 b 8");
  // Either of two symbols may be 1.
  EXPECT_EQ(dims_of(b, b.add("Add", {x, b.input("z", {-1, 1})})), "a 2 ? 8");
  EXPECT_EQ(dims_of(b, b.add("Squeeze", {x})), "no rank");
  EXPECT_EQ(dims_of(b, b.add("NonZero", {x})), "4 ?");
}

TEST(Inference, FollowsArithmeticOnShapes) {
  GraphBuilder b;
  const std::string x = b.input("x", {-1, -1, 12});
  const auto ints = [&](const Ints& values) { return b.constant(integers(values)); };
  const auto concat = [&](const std::vector<std::string>& parts) {
    return b.add("Concat", parts, {{"axis", int64_t{0}}});
  };
  const std::string shape = b.add("Shape", {x});
  const std::string leading = b.add("Slice", {shape, ints({0}), ints({2})});
  const std::string heads = b.add("Div", {b.add("Gather", {shape, ints({-1})}), ints({4})});
  EXPECT_EQ(dims_of(b, b.add("Reshape", {x, concat({leading, heads, ints({-1})})})), "a b 3 4");

  // As PyTorch writes expand(batch, tokens, -1).
  const std::string wanted = concat({leading, ints({-1})});
  const std::string sizes =
      b.add("Where", {b.add("Equal", {wanted, ints({-1})}), ints({1}), wanted});
  EXPECT_EQ(dims_of(b, b.add("Expand", {b.input("row", {5}), sizes})), "a b 5");
}

TEST(Inference, ADefaultIsNoConstant) {
  GraphBuilder b;
  const std::string shape = b.input("shape", {2}, ElementType::kInt64);
  Graph graph = b.build({b.add("ConstantOfShape", {shape})});
  graph.initializers.push_back({shape, integers({2, 3})});
  EXPECT_FALSE(infer_graph(graph).facts.at(graph.outputs[0].name).is_concrete());
  graph.inputs.clear();
  EXPECT_EQ(infer_graph(graph).facts.at(graph.outputs[0].name).shape(), (Shape{2, 3}));
}

TEST(Inference, IfKeepsWhatBothBranchesAgreeOn) {
  GraphBuilder b;
  const std::string x = b.input("x", {-1, 3});
  const std::string z = b.input("z", {4});
  const auto branch = [](const Node& node) {
    return std::make_shared<const Graph>(Graph{.outputs = {{"r"}}, .nodes = {node}});
  };
  const auto choose = [&](const std::string& condition, const Node& otherwise) {
    return b.add("If", {condition},
                 {{"then_branch", branch(make_node("Neg", {x}, {"r"}))},
                  {"else_branch", branch(otherwise)}});
  };
  const std::string flag = b.input("flag", {}, ElementType::kBool);
  const Node doubled = make_node("Concat", {x, x}, {"r"}, {{"axis", int64_t{1}}});
  EXPECT_EQ(dims_of(b, choose(flag, doubled)), "a ?");
  EXPECT_EQ(dims_of(b, choose(b.constant(Tensor::of<bool>({}, {false})), doubled)), "a 6");
  // A branch that cannot run is an error only in the run that takes it.
  EXPECT_EQ(dims_of(b, choose(flag, make_node("Add", {x, z}, {"r"}))), "no rank");
}

TEST(Operators, CountTheirOperations) {
  const auto flops = [](const std::string& op_type, const Shape& first, const Shape& second,
                        const Attributes& attributes = {}) {
    const Node node = make_node(op_type, {"a", "b"}, {"y"}, attributes);
    const Fact a = Fact::of(ElementType::kFloat32, first);
    const Fact b = Fact::of(ElementType::kFloat32, second);
    const std::vector<const Fact*> facts = {&a, &b};
    const Inputs<Fact> inputs(facts);
    return find_operator(node)->flops(node, inputs, infer_node(node, inputs));
  };
  EXPECT_EQ(flops("Add", {5, 1}, {7}), 35);
  EXPECT_EQ(flops("MatMul", {2, 3, 5}, {5, 7}), 2 * (2 * 3 * 7) * 5);
  EXPECT_EQ(flops("Gemm", {5, 3}, {5, 7}, {{"transA", int64_t{1}}}), 2 * (3 * 7) * 5);
  EXPECT_EQ(flops("Conv", {1, 4, 6, 6}, {8, 2, 3, 3}, {{"group", int64_t{2}}}),
            2 * (8 * 4 * 4) * (2 * 3 * 3));
}

TEST(Operators, AllThatCannotRunAreListedAtOnce) {
  Node custom = make_node("Relu", {"x"}, {"r"});
  custom.domain = "com.example";
  const auto branch = std::make_shared<const Graph>(Graph{.nodes = {custom}});
  const Graph graph{.nodes = {make_node("Odd", {"x"}, {"a"}), make_node("Odd", {"x"}, {"b"}),
                              make_node("Gelu", {"x"}, {"c"}, {}, 19),
                              make_node("If", {"x"}, {"d"}, {{"then_branch", branch}}),
                              make_node("Abs", {"x"}, {"e"}, {}, kNewestOpset + 1)}};
  for (const char* part : {"Odd (2 nodes)", "Gelu before opset 20 (1 node)",
                           "com.example.Relu (1 node)", "the newest supported"}) {
    EXPECT_TRUE(fails_with(ErrorKind::kUnsupported, part, [&] { require_supported(graph); }));
  }
}

}  // namespace
}  // namespace pellucid::test
