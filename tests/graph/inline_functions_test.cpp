#include "graph/inline_functions.h"

#include "graph/small_graphs.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

Node call(const std::string& function, Names inputs, Names outputs, Attributes attributes = {},
          int index = 0) {
  Node node =
      make_node(function, std::move(inputs), std::move(outputs), std::move(attributes), 1, index);
  node.domain = "local";
  return node;
}

Function function_of(const std::string& name, Graph body) {
  return {.name = name, .domain = "local", .body = std::move(body)};
}

Graph inlined(std::vector<Node> nodes, std::vector<Function> functions) {
  return inline_functions(
      {.graph = graph_of({"x"}, std::move(nodes), {"y"}), .functions = std::move(functions)});
}

Function two_steps() {
  return function_of(
      "F", graph_of({"in"}, {make_node("Neg", {"in"}, {"x"}), make_node("Abs", {"x"}, {"out"})},
                    {"out"}));
}

TEST(InlineFunctions, EachCallHasItsOwnValuesAndOrigin) {
  const Graph graph =
      inlined({call("F", {"x"}, {"a"}), call("F", {"a"}, {"y"}, {}, 1)}, {two_steps()});
  EXPECT_EQ(text_of(graph), "F_0/x=Neg(x) a=Abs(F_0/x) F_1/x=Neg(a) y=Abs(F_1/x) ->y");
  EXPECT_EQ(graph.nodes[3].origin.name, "F_1/Abs_0");
  EXPECT_EQ(graph.nodes[3].origin.index, 1);
}

TEST(InlineFunctions, ReachesCallsInFunctionsAndSubgraphs) {
  const Node holder = holder_of(graph_of({}, {call("F", {"p"}, {"r"})}, {"r"}), "q");
  const Function outer = function_of("G", graph_of({"p"}, {holder}, {"q"}));
  EXPECT_EQ(text_of(inlined({call("G", {"x"}, {"y"})}, {outer, two_steps()})),
            "y=Hold(){G_0/F_0/x=Neg(x) G_0/r=Abs(G_0/F_0/x) ->G_0/r} ->y");
}

TEST(InlineFunctions, AttributesComeFromTheCallThenTheDefaults) {
  const Attributes references = {{"a", AttributeReference{"given"}},
                                 {"b", AttributeReference{"defaulted"}},
                                 {"c", AttributeReference{"absent"}}};
  Function function =
      function_of("F", graph_of({"p"}, {make_node("Op", {"p"}, {"q"}, references)}, {"q"}));
  function.default_attributes = {{"given", 1.0F}, {"defaulted", 2.0F}};
  const Graph graph = inlined({call("F", {"x"}, {"y"}, {{"given", 3.0F}})}, {function});
  const Attributes& attributes = graph.nodes.at(0).attributes;
  EXPECT_EQ(attributes.real("a", 0), 3);
  EXPECT_EQ(attributes.real("b", 0), 2);
  EXPECT_FALSE(attributes.has("c"));
}

TEST(InlineFunctions, AnInputLeftOutStaysLeftOut) {
  const Function function =
      function_of("F", graph_of({"p", "low"}, {make_node("Clip", {"p", "low"}, {"q"})}, {"q"}));
  EXPECT_EQ(text_of(inlined({call("F", {"x"}, {"y"})}, {function})), "y=Clip(x,) ->y");
}

TEST(InlineFunctions, AnInputThatIsReturnedIsCopied) {
  const Function function = function_of("F", graph_of({"p"}, {}, {"p"}));
  EXPECT_EQ(text_of(inlined({call("F", {"x"}, {"y"})}, {function})), "y=Identity(x) ->y");
}

TEST(InlineFunctions, TellsOverloadsApart) {
  Function other = function_of("F", graph_of({"p"}, {make_node("Exp", {"p"}, {"q"})}, {"q"}));
  Node node = call("F", {"x"}, {"y"});
  node.overload = other.overload = "other";
  EXPECT_EQ(text_of(inlined({node}, {other, two_steps()})), "y=Exp(x) ->y");
}

Function calling(const std::string& name, const std::string& callee) {
  return function_of(name, graph_of({"p"}, {call(callee, {"p"}, {"q"})}, {"q"}));
}

TEST(InlineFunctions, LimitsNesting) {
  std::vector<Function> chain(200);
  for (size_t i = 0; i < chain.size(); ++i) {
    chain[i] = calling(std::to_string(i), std::to_string(i + 1));
  }
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidGraph, "nest more than",
                         [&] { inlined({call("0", {"x"}, {"y"})}, chain); }));
}

TEST(InlineFunctions, RefusesRecursionAndExtraArguments) {
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidGraph, "'F' is recursive", [&] {
    inlined({call("F", {"x"}, {"y"})}, {calling("F", "G"), calling("G", "F")});
  }));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidGraph, "has 2 inputs",
                         [] { inlined({call("F", {"x", "x"}, {"y"})}, {two_steps()}); }));
}

}  // namespace
}  // namespace pellucid::test
