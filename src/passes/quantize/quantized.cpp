#include "passes/quantize/quantized.h"

#include "ops/schema/traits.h"

namespace pellucid {

bool only_selects(const GraphEditor& graph, const Node& node) {
  return graph.is_checked(node) && node.outputs.size() == 1 && has_trait(node, Trait::kSelects);
}

std::optional<Grid> grid_of(const GraphEditor& graph, const Node* node) {
  if (node == nullptr || !graph.is_checked(*node)) return std::nullopt;
  const bool quantizes = node->is("QuantizeLinear");
  if (!quantizes && !node->is("DequantizeLinear")) return std::nullopt;
  const ElementType from = graph.fact(node->inputs[0]).type;
  const ElementType to = graph.fact(node->outputs[0]).type;
  if ((quantizes ? from : to) != ElementType::kFloat32) return std::nullopt;
  return grid_of(*node, Inputs<Fact>(graph.input_facts(*node)), quantizes ? to : from);
}

bool quantizes_to_bytes(const GraphEditor& graph, const Node& node) {
  return node.is("QuantizeLinear") && grid_of(graph, &node) &&
         kInt8Types.kSet.contains(graph.fact(node.outputs[0]).type);
}

const Node* byte_source_of(const GraphEditor& graph, const std::string& name) {
  const Node* node = graph.producer(name);
  const bool fits = node != nullptr && node->is("DequantizeLinear") && grid_of(graph, node) &&
                    kInt8Types.kSet.contains(graph.fact(node->inputs[0]).type);
  return fits ? node : nullptr;
}

}  // namespace pellucid
