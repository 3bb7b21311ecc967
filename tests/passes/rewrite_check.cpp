#include "passes/rewrite_check.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/numeric/convert.h"
#include "graph/subgraphs.h"
#include "ops/schema/reference_evaluator.h"

namespace pellucid::test {
namespace {

using Names = std::vector<std::string>;

std::string outline_of(const std::vector<Node>& nodes) {
  std::string text;
  for (const Node& node : nodes) {
    text += (text.empty() ? "" : " ") + node.op_type;
    if (node.is_fused()) text += "(" + outline_of(node.body) + ")";
    for_each_subgraph(node,
                      [&](const Graph& branch) { text += "{" + outline_of(branch.nodes) + "}"; });
  }
  return text;
}

Names names_of(const std::vector<Declaration>& declarations) {
  Names names;
  for (const Declaration& declaration : declarations) names.push_back(declaration.name);
  return names;
}

Names defined_names(const Graph& graph) {
  Names names;
  for (const Initializer& initializer : graph.initializers) names.push_back(initializer.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) names.push_back(name);
    }
  }
  return names;
}

/// Each name is defined once, and nothing is left over.
void expect_consistent(const Graph& graph) {
  const Names defined = defined_names(graph);
  EXPECT_EQ(std::set(defined.begin(), defined.end()).size(), defined.size());
  std::set<std::string> used;
  for (const Declaration& input : graph.inputs) used.insert(input.name);
  for (const Declaration& output : graph.outputs) used.insert(output.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& name : names_read(node)) used.insert(name);
  }
  const auto is_used = [&](const std::string& name) { return used.contains(name); };
  for (const Initializer& constant : graph.initializers) EXPECT_TRUE(is_used(constant.name));
  for (const Node& node : graph.nodes) {
    EXPECT_TRUE(std::ranges::any_of(node.outputs, is_used)) << node.label();
    if (!node.is_fused()) continue;
    EXPECT_EQ(std::set(node.inputs.begin(), node.inputs.end()).size(), node.inputs.size());
    EXPECT_EQ(node.outputs, node.body.back().outputs);
  }
}

enum class Feed { kRandom, kNan, kEmpty };

std::map<std::string, Tensor> make_feeds(const Graph& graph, Feed feed) {
  Random random(7);
  std::map<std::string, Tensor> feeds;
  for (const Declaration& input : graph.inputs) {
    const auto given = std::ranges::find(graph.initializers, input.name, &Initializer::name);
    if (given != graph.initializers.end()) {
      if (given->value.type() != ElementType::kFloat32) continue;
      feeds[input.name] = random.tensor(given->value.shape(), 0.25F, 1);
    } else if (input.type.element == ElementType::kBool) {
      feeds[input.name] = Tensor::of<bool>({}, {feed == Feed::kRandom});
    } else {
      Shape shape;
      for (const Dimension& dimension : input.type.shape.value()) {
        shape.push_back(dimension.size.value_or(feed == Feed::kEmpty ? 0 : 2));
      }
      Tensor value = random.tensor(shape, -3, 3);
      if (feed == Feed::kNan && value.size() > 0) value.values<float>()[0] = NAN;
      feeds[input.name] = convert(value, input.type.element);
    }
  }
  return feeds;
}

Graph optimize_and_compare(const Graph& graph, OptimizationLevel level) {
  // Evaluated first, so that a pass that wrote into a shared tensor would be caught.
  std::map<Feed, std::vector<Tensor>> expected;
  for (const Feed feed : {Feed::kRandom, Feed::kNan, Feed::kEmpty}) {
    expected[feed] = evaluate_graph(graph, make_feeds(graph, feed));
  }
  Graph optimized = graph;
  // Grouping whatever is left would hide what the other passes made of it.
  const OptimizerOptions options{.level = level,
                                 .disabled_passes = {"fuse_convolutions", "fuse_elementwise"}};
  optimize(optimized, options);
  EXPECT_EQ(names_of(optimized.inputs), names_of(graph.inputs));
  EXPECT_EQ(names_of(optimized.outputs), names_of(graph.outputs));
  expect_consistent(optimized);
  for (const auto& [feed, wanted] : expected) {
    const std::vector<Tensor> got = evaluate_graph(optimized, make_feeds(graph, feed));
    for (size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(is_close(got[i], wanted[i])) << i;
  }
  Graph again = optimized;
  optimize(again, options);
  EXPECT_EQ(outline_of(again.nodes), outline_of(optimized.nodes));
  return optimized;
}

Graph with_output(Graph graph, const std::string& name) {
  graph.outputs.insert(graph.outputs.end(), 2, {name});
  return graph;
}

Graph with_reader(Graph graph, const std::string& name) {
  graph.nodes.push_back(make_node("Cast", {name}, {"read"}, {{"to", int64_t{11}}}));
  graph.outputs.push_back({"read"});
  return graph;
}

Graph with_capture(Graph graph, const std::string& name) {
  Builder inner;
  const Graph branch = inner.build({inner.add("Identity", {name})});
  Builder outer;
  const Graph choice = outer.build({outer.choose(branch, branch)});
  graph.inputs.push_back(choice.inputs[0]);
  graph.nodes.push_back(choice.nodes[0]);
  graph.outputs.push_back(choice.outputs[0]);
  return graph;
}

Graph with_override(Graph graph, const Initializer& constant) {
  std::vector<Dimension> shape;
  for (const int64_t size : constant.value.shape()) shape.push_back({size});
  graph.inputs.push_back({constant.name, {ValueType::Kind::kTensor, constant.value.type(), shape}});
  return graph;
}

}  // namespace

std::string Builder::choose(const Graph& then_branch, const Graph& else_branch) {
  static int count = 0;
  return add("If", {input("condition" + std::to_string(count++), {}, ElementType::kBool)},
             {{"then_branch", std::make_shared<const Graph>(then_branch)},
              {"else_branch", std::make_shared<const Graph>(else_branch)}});
}

std::string outline(const Graph& graph) { return outline_of(graph.nodes); }

Graph expect_rewrite(const Graph& graph, const std::string& expected, OptimizationLevel level) {
  SCOPED_TRACE(outline(graph));
  Graph optimized = optimize_and_compare(graph, level);
  EXPECT_EQ(outline(optimized), expected);
  return optimized;
}

Graph expect_robust_rewrite(const Graph& graph, const std::string& expected) {
  constexpr OptimizationLevel kLevel = OptimizationLevel::kExtended;
  for (const std::string& name : defined_names(graph)) {
    SCOPED_TRACE(name + " in " + outline(graph));
    const Names defined = defined_names(optimize_and_compare(with_output(graph, name), kLevel));
    EXPECT_EQ(std::ranges::count(defined, name), 1);
    optimize_and_compare(with_reader(graph, name), kLevel);
    optimize_and_compare(with_capture(graph, name), kLevel);
  }
  for (const Initializer& constant : graph.initializers) {
    SCOPED_TRACE("overridden " + constant.name + " in " + outline(graph));
    optimize_and_compare(with_override(graph, constant), kLevel);
  }
  return expect_rewrite(graph, expected);
}

}  // namespace pellucid::test
