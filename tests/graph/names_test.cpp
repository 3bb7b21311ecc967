#include "graph/rename.h"
#include "graph/small_graphs.h"
#include "graph/sort.h"
#include "support/tensors.h"

namespace pellucid::test {
namespace {

Node neg(const std::string& from, const std::string& to) { return make_node("Neg", {from}, {to}); }

std::string sorted(Graph graph) {
  sort_and_check(graph);
  return text_of(graph);
}

testing::AssertionResult is_invalid(Graph graph, std::string_view cause) {
  return fails_with(ErrorKind::kInvalidGraph, cause, [&] { sort_and_check(graph); });
}

TEST(Sort, MovesOnlyWhatComesTooLate) {
  EXPECT_EQ(
      sorted(graph_of({"x"}, {neg("x", "b"), neg("a", "y"), neg("x", "c"), neg("x", "a")}, {"y"})),
      "b=Neg(x) a=Neg(x) y=Neg(a) c=Neg(x) ->y");
}

TEST(Sort, SeesWhatSubgraphsRead) {
  const Node holder = holder_of(graph_of({}, {neg("b", "c"), neg("a", "b")}, {"c"}), "y");
  EXPECT_EQ(sorted(graph_of({"x"}, {holder, neg("x", "a")}, {"y"})),
            "a=Neg(x) y=Hold(){b=Neg(a) c=Neg(b) ->c} ->y");
}

TEST(Sort, CopesWithALongChainInReverse) {
  constexpr int kLength = 50'000;
  Graph graph = graph_of({"0"}, {}, {});
  for (int i = kLength; i > 0; --i) {
    graph.nodes.push_back(neg(std::to_string(i - 1), std::to_string(i)));
  }
  sort_and_check(graph);
  for (int i = 0; i < kLength; ++i) ASSERT_EQ(graph.nodes[i].inputs[0], std::to_string(i));
}

TEST(Sort, RefusesBrokenNames) {
  EXPECT_TRUE(is_invalid(graph_of({}, {neg("a", "b"), neg("b", "a")}, {"a"}), "cycle"));
  EXPECT_TRUE(is_invalid(graph_of({}, {holder_of(graph_of({}, {}, {"y"}), "y")}, {"y"}), "cycle"));
  EXPECT_TRUE(is_invalid(graph_of({"x"}, {neg("x", "x")}, {"x"}), "'x' is defined twice"));
  EXPECT_TRUE(is_invalid(graph_of({}, {neg("ghost", "y")}, {"y"}), "(Neg) reads 'ghost'"));
  EXPECT_TRUE(is_invalid(graph_of({"x"}, {}, {"y"}), "graph output 'y'"));
}

TEST(Sort, ASubgraphsValuesAreNotSeenOutside) {
  const Node holder = holder_of(graph_of({}, {neg("x", "inner")}, {"inner"}), "a");
  EXPECT_TRUE(is_invalid(graph_of({"x"}, {holder, neg("inner", "y")}, {"y"}), "reads 'inner'"));
}

TEST(Sort, RenamesWhatShadows) {
  const Node holder = holder_of(graph_of({}, {neg("x", "y")}, {"y"}), "y");
  EXPECT_EQ(sorted(graph_of({"x"}, {holder}, {"y"})), "y=Hold(){y_1=Neg(x) ->y_1} ->y");
}

TEST(Captures, AreFoundAtAnyDepthAndListedOnce) {
  const Node inner =
      holder_of(graph_of({}, {make_node("Sum", {"a", "b", "", "c"}, {"d"})}, {"d"}), "e");
  EXPECT_EQ(captured_names(holder_of(graph_of({}, {neg("a", "b"), inner}, {"e", "f"}), "y")),
            (Names{"a", "c", "f"}));
}

TEST(Rename, SwapsNames) {
  Graph graph = graph_of({"a"}, {neg("a", "b")}, {"b"});
  rename_values(graph, names_from({{"a", "b"}, {"b", "a"}}));
  EXPECT_EQ(text_of(graph), "a=Neg(b) ->a");
  EXPECT_EQ(graph.inputs[0].name, "b");
}

TEST(Rename, MovesALocalOutOfTheWayAndLeavesCopiesAlone) {
  const Node holder =
      holder_of(graph_of({}, {neg("a", "b"), make_node("Add", {"a", "b"}, {"c"})}, {"c"}), "y");
  Graph graph = graph_of({}, {holder, holder}, {});
  rename_reads(graph.nodes[0], names_from({{"a", "b"}, {"c", "unread"}}));
  EXPECT_EQ(text_of(graph),
            "y=Hold(){b_1=Neg(b) c=Add(b,b_1) ->c} y=Hold(){b=Neg(a) c=Add(a,b) ->c} ");
}

TEST(Rename, ReachesAFusedBody) {
  Node fused = make_node("Fused", {"x"}, {"y"});
  fused.body = {neg("x", "t"), neg("t", "y")};
  rename_reads(fused, names_from({{"x", "z"}, {"t", "unread"}}));
  EXPECT_EQ(fused.inputs, Names{"z"});
  EXPECT_EQ(text_of(graph_of({}, fused.body, {})), "t=Neg(z) y=Neg(t) ");
}

TEST(Attributes, NameWhatIsWrong) {
  const Attributes attributes = {{"axis", 1.0F}};
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidGraph, "'axis' is a float, but must be an integer",
                         [&] { attributes.integer("axis", 0); }));
  EXPECT_TRUE(fails_with(ErrorKind::kInvalidGraph, "'to' is missing",
                         [&] { attributes.required<int64_t>("to"); }));
}

}  // namespace
}  // namespace pellucid::test
