#include "core/tensor/shape.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

constexpr std::string_view kDequantize = "DequantizeLinear";

/// Selects from quantized weights, such as a table of embeddings, before dequantizing.
bool select_before_dequantizing(GraphEditor& graph, const Node& node) {
  if (!only_selects(graph, node) || node.is("MaxPool")) return false;
  const Node* dequantize = graph.producer(node.inputs[0]);
  if (dequantize == nullptr || !dequantize->is(kDequantize) || !graph.is_checked(*dequantize)) {
    return false;
  }
  const Tensor* table = graph.constant(dequantize->inputs[0]);
  if (table == nullptr || !kInt8Types.kSet.contains(table->type())) return false;
  Node moved = *dequantize;
  if (const Fact& scale = graph.fact(moved.inputs[1]); !is_per_tensor(moved, scale)) {
    // Scales along another axis than the one gathered from apply to the result too.
    if (!node.is("Gather") || !scale.value || attribute<int64_t>(moved, "block_size") != 0) {
      return false;
    }
    const int64_t axis = quantized_axis(moved, table->rank());
    const int gathered = normalize_axis(attribute<int64_t>(node, "axis"), table->rank());
    if (axis == gathered) return false;
    moved.attributes.set("axis", axis < gathered ? axis : axis - table->rank());
  }
  Expansion expansion(graph, node);
  expansion.repeat(moved, expansion.repeat(node, moved.inputs[0]));
  return expansion.commit();
}

/// Moves a DequantizeLinear up to its QuantizeLinear, past nodes that only select.
bool dequantize_before_selecting(GraphEditor& graph, const Node& dequantize) {
  std::vector<const Node*> selections;
  const Node* node = graph.producer(dequantize.inputs[0]);
  while (node != nullptr && selections.size() < kMostSelections && only_selects(graph, *node) &&
         graph.sole_reader(node->outputs[0]) != nullptr) {
    selections.insert(selections.begin(), node);
    node = graph.producer(node->inputs[0]);
  }
  if (selections.empty() || node == nullptr || !node->is("QuantizeLinear")) return false;
  Expansion expansion(graph, dequantize);
  std::string value = expansion.repeat(dequantize, node->outputs[0]);
  for (const Node* selection : selections) value = expansion.repeat(*selection, value);
  return expansion.commit();
}

bool simplify_dequantize(GraphEditor& graph, const Node& node) {
  const std::optional<Grid> grid = node.is(kDequantize) ? grid_of(graph, &node) : std::nullopt;
  if (!grid) return false;
  const Node* source = graph.producer(node.inputs[0]);
  if (source == nullptr) return false;
  // Quantizing what already lies on the grid changes nothing.
  if (source->is("QuantizeLinear") && grid_of(graph, source) == grid &&
      grid_under(graph, source->inputs[0]) == grid) {
    return graph.bypass(node, std::string(source->inputs[0]));
  }
  // Unlike remove_duplicates, this sees that an axis means nothing here.
  const Node* first = graph.readers(node.inputs[0]).front();
  if (first != &node && first->is(kDequantize) && first->inputs[0] == node.inputs[0] &&
      grid_of(graph, first) == grid) {
    return graph.merge(node, *first);
  }
  return dequantize_before_selecting(graph, node);
}

}  // namespace

int simplify_quantized(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    return graph.is_checked(node) &&
           (select_before_dequantizing(graph, node) || simplify_dequantize(graph, node));
  });
}

}  // namespace pellucid
