// A classifier keeps one token of its last layer, and a decoder often the last. Whatever treats
// each row by itself before that is computed for the kept rows alone.

#include <algorithm>
#include <map>
#include <optional>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "passes/passes.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

/// Several times a transformer's layer after its attention, however that is spelled.
constexpr size_t kMostRowwiseNodes = 128;
/// Of an axis whose size is not known.
constexpr int64_t kFewRows = 4;

struct Rows {
  int rank;
  int axis;
  Dim count;
};

/// The rows of which `node` keeps at most half, or probably so.
std::optional<Rows> rows_selected_by(const GraphEditor& graph, const Node& node) {
  if (!(node.is("Gather") || node.is("Slice")) || !graph.is_checked(node)) return std::nullopt;
  const int rank = graph.least_rank(node.inputs[0]);
  const auto is_constant = [&](const std::string& name) {
    return name.empty() || graph.constant(name) != nullptr;
  };
  if (rank < 2 || graph.least_rank(node.outputs[0]) > rank ||
      !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) {
    return std::nullopt;
  }
  const Dims& dims = *graph.fact(node.inputs[0]).dims;
  if (node.is("Gather")) {
    const int axis = normalize_axis(attribute<int64_t>(node, "axis"), rank);
    const int64_t most = dims[axis].is_number() ? dims[axis].number() / 2 : kFewRows;
    return graph.constant(node.inputs[1])->size() <= most
               ? std::optional(Rows{rank, axis, dims[axis]})
               : std::nullopt;
  }
  if (!node.has_input(3) || graph.constant(node.inputs[3])->size() != 1 ||
      graph.least_rank(node.outputs[0]) != rank)
    return std::nullopt;
  const int axis = normalize_axis(to_integers(*graph.constant(node.inputs[3])).front(), rank);
  const Dim kept = (*graph.fact(node.outputs[0]).dims)[axis];
  if (kept.is_number() && dims[axis].is_number() && 2 * kept.number() > dims[axis].number())
    return std::nullopt;
  return Rows{rank, axis, dims[axis]};
}

bool has_rows(const GraphEditor& graph, const std::string& name, const Rows& rows) {
  return graph.least_rank(name) == rows.rank &&
         (*graph.fact(name).dims)[rows.axis].same_as(rows.count);
}

bool is_same_for_all_rows(const GraphEditor& graph, const std::string& name, const Rows& rows) {
  if (name.empty()) return true;
  const std::optional<Dims>& dims = graph.fact(name).dims;
  if (!dims) return false;
  const int64_t axis = rows.axis - rows.rank + std::ssize(*dims);
  return axis < 0 || (*dims)[axis].same_as(1);
}

bool averages_last_axis(const GraphEditor& graph, const Node& mean, const Rows& rows) {
  const Tensor* given = mean.has_input(1) ? graph.constant(mean.inputs[1]) : nullptr;
  const std::vector<int64_t> axes =
      given != nullptr ? to_integers(*given) : mean.attributes.integers("axes");
  return axes.size() == 1 && normalize_axis(axes[0], rows.rank) == rows.rank - 1;
}

/// Whether each row of the node's result follows from that row of its inputs. Then the inputs that
/// have rows, by their positions.
std::optional<std::vector<size_t>> rowwise_inputs(const GraphEditor& graph, const Node& node,
                                                  const Rows& rows) {
  if (!graph.is_checked(node) || node.is_fused() || node.opset < 7 || node.outputs.size() != 1 ||
      !has_rows(graph, node.outputs[0], rows)) {
    return std::nullopt;
  }
  const bool are_outer =
      rows.axis < rows.rank - 1 && node.has_input(0) && has_rows(graph, node.inputs[0], rows);
  if (node.is("MatMul") || node.is("ReduceMean")) {
    const bool suits =
        are_outer && (node.is("MatMul") ? graph.constant(node.inputs[1]) != nullptr &&
                                              graph.least_rank(node.inputs[1]) == 2
                                        : averages_last_axis(graph, node, rows));
    return suits ? std::optional(std::vector<size_t>{0}) : std::nullopt;
  }
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) {
    if (!are_outer || normalize_axis(attribute<int64_t>(node, "axis"), rows.rank) <= rows.axis)
      return std::nullopt;
  } else if (!has_trait(node, Trait::kFusibleElementwise)) {
    return std::nullopt;
  }
  std::vector<size_t> positions;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_same_for_all_rows(graph, node.inputs[i], rows)) continue;
    if (!has_rows(graph, node.inputs[i], rows)) return std::nullopt;
    positions.push_back(i);
  }
  return positions;
}

struct RowwiseNode {
  const Node* node;
  std::vector<size_t> inputs;
};

/// The nodes whose results only `selection` needs, each after all its readers.
std::vector<RowwiseNode> nodes_behind(const GraphEditor& graph, const Node& selection,
                                      const Rows& rows) {
  std::vector<RowwiseNode> found;
  std::vector<const Node*> readers{&selection};
  const auto offer = [&](const std::string& name) {
    const Node* producer = graph.producer(name);
    if (producer == nullptr || std::ranges::count(readers, producer) != 0 ||
        !graph.is_used_only_by(name, readers))
      return;
    if (auto inputs = rowwise_inputs(graph, *producer, rows)) {
      found.push_back({producer, *std::move(inputs)});
      readers.push_back(producer);
    }
  };
  offer(selection.inputs[0]);
  // A value with several readers is offered by each, and taken once the last has been.
  for (size_t i = 0; i < found.size() && found.size() < kMostRowwiseNodes; ++i) {
    for (size_t k = 0; k < found[i].inputs.size(); ++k) {
      offer(found[i].node->inputs[found[i].inputs[k]]);
    }
  }
  return found;
}

bool move_selection(GraphEditor& graph, const Node& selection) {
  const std::optional<Rows> rows = rows_selected_by(graph, selection);
  if (!rows || rows->count.same_as(1)) return false;
  std::vector<RowwiseNode> behind = nodes_behind(graph, selection, *rows);
  // What lies beyond the last product is cheap, and may end a formula that is about to be fused.
  while (!behind.empty() && !behind.back().node->is("MatMul")) behind.pop_back();
  if (behind.empty()) return false;

  // A scalar index drops the axis, which the nodes in between need.
  Node early = Expansion::copy_of(selection);
  const bool drops_axis =
      selection.is("Gather") && graph.constant(selection.inputs[1])->rank() == 0;
  if (drops_axis) {
    early.inputs[1] = graph.new_constant(selection.outputs[0] + "_rows",
                                         graph.constant(selection.inputs[1])->reshaped({1}));
  }
  Expansion nodes(graph, selection);
  std::map<std::string, std::string> kept;
  std::ranges::reverse(behind);
  for (const auto& [node, inputs] : behind) {
    Node copy = Expansion::copy_of(*node);
    for (const size_t input : inputs) {
      const auto [entry, is_new] = kept.try_emplace(node->inputs[input]);
      if (is_new) {
        // A saved model needs a name for each.
        early.origin.name = selection.origin.name + " of " + entry->first;
        early.origin.source_nodes = {early.origin.name};
        entry->second = nodes.repeat(early, entry->first);
      }
      copy.inputs[input] = entry->second;
    }
    kept[node->outputs[0]] = nodes.add(std::move(copy));
  }
  if (drops_axis) {
    Node last = Expansion::copy_of(selection);
    last.inputs = {kept.at(selection.inputs[0]),
                   graph.new_constant(selection.outputs[0] + "_row", Tensor::of<int64_t>({}, {0}))};
    nodes.add(std::move(last));
  }
  return nodes.commit();
}

}  // namespace

int select_early(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return move_selection(graph, node); });
}

}  // namespace pellucid
