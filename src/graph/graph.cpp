#include "graph/graph.h"

#include <unordered_set>

namespace pellucid {
namespace {

class CaptureFinder {
 public:
  void visit(const Graph& graph) {
    std::unordered_set<std::string_view> local;
    for (const Declaration& input : graph.inputs) local.insert(input.name);
    for (const Initializer& initializer : graph.initializers) local.insert(initializer.name);
    for (const Node& node : graph.nodes) local.insert(node.outputs.begin(), node.outputs.end());

    const auto read = [&](const std::string& name) {
      if (!local.contains(name) && seen_.insert(name).second) names_.push_back(name);
    };
    for (const Node& node : graph.nodes) {
      for (const std::string& name : names_read(node)) read(name);
    }
    for (const Declaration& output : graph.outputs) read(output.name);
  }

  std::vector<std::string> take() { return std::move(names_); }

 private:
  std::unordered_set<std::string> seen_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<std::string> captured_names(const Node& node) {
  CaptureFinder finder;
  for (const Attribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) {
      finder.visit(**graph);
    } else if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
      for (const Subgraph& each : *graphs) finder.visit(*each);
    }
  }
  return finder.take();
}

std::vector<std::string> names_read(const Node& node) {
  std::vector<std::string> names;
  for (const std::string& name : node.inputs) {
    if (!name.empty()) names.push_back(name);
  }
  for (std::string& name : captured_names(node)) names.push_back(std::move(name));
  return names;
}

ElementType value_type_of(const ValueType& type) {
  switch (type.kind) {
    case ValueType::Kind::kSequence:
      return ElementType::kSequence;
    case ValueType::Kind::kOptional:
      return ElementType::kOptional;
    case ValueType::Kind::kMap:
      return ElementType::kMap;
    default:
      return type.element;
  }
}

}  // namespace pellucid
