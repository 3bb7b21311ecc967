#include "passes/passes.h"
#include "passes/rewrite/node_table.h"
#include "passes/rewrite/reshape_target.h"

namespace pellucid {
namespace {

/// Reshape(x, [x.shape[0], x.shape[1], -1, 32]) is Reshape(x, [0, 0, -1, 32]).
bool fold_target(GraphEditor& graph, const Node& reshape) {
  if (graph.constant(reshape.inputs[1]) != nullptr) return false;
  std::optional<Dims> sizes = known_elements(graph.fact(reshape.inputs[1]));
  // A target that no node computes is the caller's to choose, and to get wrong.
  if (!sizes || !graph.fact(reshape.inputs[1]).elements) return false;
  const Dims input = graph.fact(reshape.inputs[0]).dims.value_or(Dims());
  if (!attribute<bool>(reshape, "allowzero")) {
    for (size_t axis = 0; axis < sizes->size(); ++axis) {
      if ((*sizes)[axis].same_as(0)) (*sizes)[axis] = axis < input.size() ? input[axis] : Dim();
    }
  }
  return reshape_by_constant(graph, reshape, reshape.inputs[0], *sizes);
}

/// Says which sizes a value lists, however it was computed.
std::optional<Key> key_of_sizes(const Fact& fact) {
  if (!fact.elements || !fact.is_concrete()) return std::nullopt;
  Key key;
  key.add(fact.type);
  key.add(fact.shape());
  for (const Dim size : *fact.elements) {
    if (size.is_unknown()) return std::nullopt;
    key.add(size.is_symbol());
    key.add(size.is_symbol() ? size.symbol_id() : size.number());
  }
  return key;
}

}  // namespace

int fold_shapes(GraphEditor& graph) {
  NodeTable seen;
  return graph.rewrite_each([&](const Node& node) {
    if (node.outputs.size() != 1 || !graph.is_checked(node)) return false;
    const std::optional<Key> key = key_of_sizes(graph.fact(node.outputs[0]));
    if (key && seen.merge(graph, node, *key)) return true;
    return node.is("Reshape") && fold_target(graph, node);
  });
}

}  // namespace pellucid
