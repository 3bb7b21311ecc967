#include <algorithm>
#include <numeric>

#include "ops/schema/arguments.h"
#include "ops/schema/traits.h"
#include "passes/passes.h"
#include "passes/rewrite/reshape_target.h"

namespace pellucid {
namespace {

bool only_reshapes(const Node& node) { return has_trait(node, Trait::kReshapes); }

bool same_sizes(std::span<const Dim> a, std::span<const Dim> b) {
  return std::ranges::equal(a, b, &Dim::same_as);
}

/// The checked node that computes `node`'s first input.
const Node* node_before(const GraphEditor& graph, const Node& node) {
  const Node* before = graph.producer(node.inputs[0]);
  return before != nullptr && graph.is_checked(*before) ? before : nullptr;
}

void replace_by_transpose(GraphEditor& graph, const Node& node, const std::string& source,
                          Shape order) {
  if (std::ranges::is_sorted(order) && graph.bypass(node, source)) return;
  Node transpose = node;
  transpose.op_type = "Transpose";
  transpose.inputs = {source};
  transpose.attributes = {{"perm", std::move(order)}};
  graph.replace(node, std::move(transpose));
}

bool collapse_transposes(GraphEditor& graph, const Node& first, const Node& second) {
  const int rank = graph.least_rank(second.outputs[0]);
  if (rank == 0) return false;
  const std::vector<int> first_order = transpose_permutation(first, rank);
  Shape order;
  for (const int axis : transpose_permutation(second, rank)) order.push_back(first_order[axis]);
  replace_by_transpose(graph, second, first.inputs[0], std::move(order));
  return true;
}

bool collapse_reshapes(GraphEditor& graph, const Node& first, const Node& second) {
  const std::string& source = first.inputs[0];
  const std::optional<Dims>& before = graph.fact(source).dims;
  const std::optional<Dims>& after = graph.fact(second.outputs[0]).dims;
  if (before && after && same_sizes(*before, *after) && graph.bypass(second, source)) return true;
  if (second.is("Reshape") && attribute<bool>(second, "allowzero")) {
    // Its target copies no size from the value in between.
    Node direct = second;
    direct.inputs[0] = source;
    graph.replace(second, std::move(direct));
    return true;
  }
  // Arguments that are not known could be wrong, which a run must report.
  const bool is_settled = !second.has_input(1) || graph.constant(second.inputs[1]) != nullptr;
  return after && is_settled && reshape_by_constant(graph, second, source, *after);
}

/// Merging the leading axes, transposing the others and parting the first again is one Transpose.
bool collapse_batched_transpose(GraphEditor& graph, const Node& transpose, const Node& parting) {
  const Node* merging = node_before(graph, transpose);
  if (merging == nullptr || !only_reshapes(*merging)) return false;
  const std::optional<Dims>& source = graph.fact(merging->inputs[0]).dims;
  const std::optional<Dims>& merged = graph.fact(merging->outputs[0]).dims;
  const std::optional<Dims>& result = graph.fact(parting.outputs[0]).dims;
  if (!source || !merged || !result || merged->empty() || merged->size() > source->size())
    return false;
  const std::vector<int> inner = transpose_permutation(transpose, static_cast<int>(merged->size()));
  const size_t shift = source->size() - merged->size();
  if (inner[0] != 0 ||
      !same_sizes(std::span(*source).subspan(shift + 1), std::span(*merged).subspan(1))) {
    return false;
  }
  Shape order(shift);
  std::iota(order.begin(), order.end(), 0);
  for (const int axis : inner) order.push_back(static_cast<int64_t>(shift) + axis);
  Dims transposed;
  for (const int64_t axis : order) transposed.push_back((*source)[axis]);
  if (!same_sizes(transposed, *result)) return false;
  replace_by_transpose(graph, parting, merging->inputs[0], std::move(order));
  return true;
}

bool collapse(GraphEditor& graph, const Node& node) {
  if ((!node.is("Transpose") && !only_reshapes(node)) || !graph.is_checked(node)) return false;
  const Node* before = node_before(graph, node);
  if (before == nullptr) return false;
  if (before->is("Transpose")) {
    return node.is("Transpose") ? collapse_transposes(graph, *before, node)
                                : collapse_batched_transpose(graph, *before, node);
  }
  return only_reshapes(*before) && only_reshapes(node) && collapse_reshapes(graph, *before, node);
}

}  // namespace

int collapse_chains(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return collapse(graph, node); });
}

}  // namespace pellucid
