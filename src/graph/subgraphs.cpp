#include "graph/subgraphs.h"

#include <span>
#include <type_traits>

namespace pellucid {
namespace {

template <typename Value>
auto graphs_in(Value& value) {
  using Graphs = std::span<std::conditional_t<std::is_const_v<Value>, const Subgraph, Subgraph>>;
  if (auto* graph = std::get_if<Subgraph>(&value)) return Graphs(graph, 1);
  if (auto* graphs = std::get_if<std::vector<Subgraph>>(&value)) return Graphs(*graphs);
  return Graphs();
}

}  // namespace

void for_each_subgraph(const Node& node, const std::function<void(const Graph&)>& visit) {
  for (const Attribute& attribute : node.attributes) {
    for (const Subgraph& graph : graphs_in(attribute.value)) visit(*graph);
  }
}

void edit_subgraphs(Node& node, const std::function<void(Graph&)>& edit) {
  for (Attribute& attribute : node.attributes) {
    for (Subgraph& graph : graphs_in(attribute.value)) {
      auto copy = std::make_shared<Graph>(*graph);
      edit(*copy);
      graph = std::move(copy);
    }
  }
}

void for_each_definition(const Graph& graph, const std::function<void(const std::string&)>& visit) {
  for (const Declaration& input : graph.inputs) visit(input.name);
  for (const Initializer& initializer : graph.initializers) visit(initializer.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) visit(output);
    }
  }
}

}  // namespace pellucid
