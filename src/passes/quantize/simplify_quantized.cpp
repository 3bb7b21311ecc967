#include <algorithm>

#include "core/tensor/shape.h"
#include "ops/schema/arguments.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

/// Keeps a search through nodes that only select short.
constexpr size_t kMostSelections = 8;

constexpr std::string_view kDequantize = "DequantizeLinear";

/// Where an axis of the node's input is found, whole, in its output.
std::optional<int64_t> axis_after(const Node& node, int axis, int rank) {
  if (node.is("Transpose")) {
    const std::vector<int> permutation = transpose_permutation(node, rank);
    return std::ranges::find(permutation, axis) - permutation.begin();
  }
  if (!node.is("Gather")) return std::nullopt;
  const int gathered = normalize_axis(attribute<int64_t>(node, "axis"), rank);
  if (axis == gathered) return std::nullopt;
  return axis < gathered ? axis : axis - rank;
}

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
    if (!scale.value || attribute<int64_t>(moved, "block_size") != 0) return false;
    const std::optional<int64_t> axis =
        axis_after(node, quantized_axis(moved, table->rank()), table->rank());
    if (!axis) return false;
    moved.attributes.set("axis", *axis);
  }
  Expansion expansion(graph, node);
  expansion.repeat(moved, expansion.repeat(node, moved.inputs[0]));
  return expansion.commit();
}

/// Moves a DequantizeLinear up to its QuantizeLinear, past nodes that only select. No kernel takes
/// integers other than int8, but the pair can be one rounding of floats.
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

/// Quantizing gives back the integers that were dequantized.
bool simplify_quantize(GraphEditor& graph, const Node& node) {
  const std::optional<Grid> grid = node.is("QuantizeLinear") ? grid_of(graph, &node) : std::nullopt;
  const Node* source = grid ? graph.producer(node.inputs[0]) : nullptr;
  return source != nullptr && source->is(kDequantize) && grid_of(graph, source) == grid &&
         graph.fact(source->inputs[0]).type == graph.fact(node.outputs[0]).type &&
         graph.bypass(node, std::string(source->inputs[0]));
}

bool simplify_dequantize(GraphEditor& graph, const Node& node) {
  const std::optional<Grid> grid = node.is(kDequantize) ? grid_of(graph, &node) : std::nullopt;
  if (!grid) return false;
  if (graph.producer(node.inputs[0]) == nullptr) return false;
  // Unlike remove_duplicates, this sees that an axis means nothing here.
  const Node* first = graph.readers(node.inputs[0]).front();
  if (first != &node && first->is(kDequantize) && first->inputs[0] == node.inputs[0] &&
      grid_of(graph, first) == grid) {
    return graph.merge(node, *first);
  }
  return !kInt8Types.kSet.contains(graph.fact(node.inputs[0]).type) &&
         dequantize_before_selecting(graph, node);
}

}  // namespace

int simplify_quantized(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    return graph.is_checked(node) &&
           (select_before_dequantizing(graph, node) || simplify_quantize(graph, node) ||
            simplify_dequantize(graph, node));
  });
}

}  // namespace pellucid
