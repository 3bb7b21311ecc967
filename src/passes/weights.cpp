#include "passes/weights.h"

#include <optional>
#include <utility>
#include <variant>

#include "graph/subgraphs.h"

namespace pellucid {
namespace {

std::optional<Tensor> weight_in(const Node& node, const Attribute& attribute) {
  if (!node.is("Constant") && !node.is("ConstantOfShape")) return std::nullopt;
  if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) return *tensor;
  if (const auto* one = std::get_if<float>(&attribute.value)) return Tensor::of<float>({}, {*one});
  if (const auto* list = std::get_if<std::vector<float>>(&attribute.value)) {
    return Tensor::of<float>({std::ssize(*list)}, *list);
  }
  return std::nullopt;
}

int64_t flush(Tensor& weight) {
  const int64_t count = count_floats(weight).subnormal;
  if (count > 0) weight = without_subnormals(weight);
  return count;
}

int64_t flush_attributes(Node& node) {
  int64_t flushed = 0;
  const Attributes before = node.attributes;
  for (const Attribute& attribute : before) {
    std::optional<Tensor> weight = weight_in(node, attribute);
    if (!weight) continue;
    flushed += flush(*weight);
    if (std::holds_alternative<Tensor>(attribute.value)) {
      node.attributes.set(attribute.name, *weight);
    } else if (const std::span<const float> values = weight->values<float>(); weight->rank() == 0) {
      node.attributes.set(attribute.name, values.front());
    } else {
      node.attributes.set(attribute.name, std::vector<float>(values.begin(), values.end()));
    }
  }
  return flushed;
}

}  // namespace

FloatCounts count_weights(const Graph& graph) {
  FloatCounts counts;
  for (const Initializer& each : graph.initializers) counts += count_floats(each.value);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (const auto weight = weight_in(node, attribute)) counts += count_floats(*weight);
    }
    for_each_subgraph(node, [&](const Graph& subgraph) { counts += count_weights(subgraph); });
  }
  return counts;
}

int64_t flush_subnormal_weights(Graph& graph) {
  int64_t flushed = 0;
  for (Initializer& each : graph.initializers) flushed += flush(each.value);
  for (Node& node : graph.nodes) {
    flushed += flush_attributes(node);
    edit_subgraphs(node, [&](Graph& subgraph) { flushed += flush_subnormal_weights(subgraph); });
  }
  return flushed;
}

}  // namespace pellucid
