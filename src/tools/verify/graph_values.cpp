#include "tools/verify/graph_values.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/threads/checkpoint.h"
#include "graph/subgraphs.h"
#include "ops/schema/evaluate.h"
#include "ops/schema/reference_evaluator.h"
#include "ops/schema/registry.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

/// None unless both have a value of this name.
std::optional<Comparison> compare_named(const std::string& name, const Values& actual,
                                        const Values& expected, Tolerance tolerance) {
  if (!actual.contains(name) || !expected.contains(name)) return std::nullopt;
  return compare(expected.at(name), actual.at(name), tolerance);
}

void declare_outputs(const Node& node, Graph& graph) {
  for (const std::string& name : node.outputs) {
    if (!name.empty()) graph.outputs.push_back({name});
  }
}

}  // namespace

Values evaluate_all(Graph graph, const Feeds& feeds) {
  for (const Node& node : graph.nodes) declare_outputs(node, graph);
  std::vector<Tensor> outputs = evaluate_graph(graph, feeds);

  Values values(feeds.begin(), feeds.end());
  for (const auto& [name, value] : graph.initializers) values.try_emplace(name, value);
  for (size_t i = 0; i < outputs.size(); ++i) values[graph.outputs[i].name] = std::move(outputs[i]);
  return values;
}

Graph graph_of(const Node& node, const Feeds& inputs) {
  Graph graph{.nodes = {node}};
  for (const auto& [name, tensor] : inputs) graph.inputs.push_back({name});
  declare_outputs(node, graph);
  return graph;
}

Node plain_node(std::string op_type, size_t input_count) {
  constexpr int kOpset = 23;
  return {std::move(op_type), std::vector<std::string>(input_count, "x"), {"y"}, {}, kOpset};
}

std::vector<Tensor> evaluate_with(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<const Tensor*> pointers(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type() != ElementType::kUndefined) pointers[i] = &inputs[i];
  }
  return evaluate_node(node, Inputs<Tensor>(pointers));
}

void unless_refused(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error&) {
    Checkpoint().pass();  // A request to stop is no refusal.
  }
}

std::optional<Fault> first_difference(const Graph& graph, const Values& actual,
                                      const Values& expected, Tolerance tolerance) {
  std::unordered_set<std::string> outputs;
  for (const Declaration& output : graph.outputs) outputs.insert(output.name);
  std::unordered_set<std::string> suspects = outputs;
  std::optional<Fault> first;

  // Whether the search goes on through this value.
  const auto examine = [&](const std::string& name, const Node* producer) {
    if (!suspects.contains(name)) return false;
    const std::optional<Comparison> comparison = compare_named(name, actual, expected, tolerance);
    // Under another shape, an intermediate value is as good as a new one.
    if (!comparison || (!comparison->is_comparable() && !outputs.contains(name))) return true;
    if (comparison->agrees()) return false;
    first = Fault{.value = name, .comparison = *comparison};
    if (producer != nullptr) first->locate_at(*producer);
    return true;
  };

  // Rewrites change weights under their names as a matter of course, so a constant counts only if
  // it is an output.
  for (const Initializer& constant : graph.initializers) examine(constant.name, nullptr);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    bool involved = false;
    for (const std::string& name : std::views::reverse(node.outputs)) {
      involved |= examine(name, &node);
    }
    if (!involved) continue;
    for (std::string& name : names_read(node)) suspects.insert(std::move(name));
  }
  return first;
}

const Node* find_random(const Node& node) {
  const Operator* op = find_operator(node);
  if (op != nullptr && op->is_random != nullptr && op->is_random(node)) return &node;
  const Node* found = nullptr;
  const auto search = [&](const std::vector<Node>& nodes) {
    for (size_t i = 0; found == nullptr && i < nodes.size(); ++i) found = find_random(nodes[i]);
  };
  search(node.body);
  for_each_subgraph(node, [&](const Graph& graph) { search(graph.nodes); });
  return found;
}

}  // namespace pellucid
