#include <algorithm>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "ops/control/sequence.h"
#include "passes/passes.h"
#include "passes/rewrite/reshape_target.h"

namespace pellucid {
namespace {

/// Beyond this, a name for each part costs more than the sequence.
constexpr int64_t kMostParts = 1024;
/// From here on, Split and Squeeze take their lists as inputs.
constexpr int kListsAreInputsSince = 13;

using Readers = std::vector<const Node*>;

Node recast(const Node& node, std::string op_type, std::vector<std::string> inputs) {
  Node result = node;
  result.op_type = std::move(op_type);
  result.inputs = std::move(inputs);
  result.attributes = {};
  return result;
}

void add_list(GraphEditor& graph, Node& node, const std::string& name, const Shape& list) {
  if (node.opset < kListsAreInputsSince) return node.attributes.set(name, list);
  node.inputs.push_back(
      graph.new_constant(node.outputs[0] + "_" + name, Tensor::of({std::ssize(list)}, list)));
}

/// The item that a SequenceAt picks, if that is known and exists.
std::optional<size_t> picked(const GraphEditor& graph, const Node& at, int64_t count) {
  const Tensor* position = graph.constant(at.inputs[1]);
  if (position == nullptr || position->size() != 1) return std::nullopt;
  const int64_t given = to_integers(*position).front();
  if (given < -count || given >= count) return std::nullopt;
  return given < 0 ? given + count : given;
}

bool is_stack(const Node& node) {
  return node.is("ConcatFromSequence") && attribute<bool>(node, "new_axis");
}

bool can_read_items(const GraphEditor& graph, const Node& reader, int64_t count, bool squeezed) {
  if (!graph.is_checked(reader)) return false;
  if (reader.is("SequenceAt")) return picked(graph, reader, count).has_value();
  if (reader.is("ConcatFromSequence")) return !is_stack(reader) && !squeezed;
  return reader.is("SequenceLength");
}

/// `squeezed` is an axis that the items still have, but that the sequence's lack.
void read_items(GraphEditor& graph, const Node& reader, const std::vector<std::string>& items,
                std::optional<int64_t> squeezed) {
  if (reader.is("SequenceLength")) {
    graph.replace(reader, std::vector{Tensor::of<int64_t>({}, {std::ssize(items)})});
  } else if (reader.is("SequenceAt")) {
    const std::string& item = items[picked(graph, reader, std::ssize(items)).value()];
    Node node = recast(reader, squeezed ? "Squeeze" : "Identity", {item});
    if (squeezed) add_list(graph, node, "axes", {*squeezed});
    graph.replace(reader, std::move(node));
  } else {
    Node concat = recast(reader, "Concat", items);
    concat.attributes.set("axis", reader.attributes.required<int64_t>("axis"));
    graph.replace(reader, std::move(concat));
  }
}

/// Stacking equal items before one of their axes is joining them along it, and a Reshape.
bool dissolve_stack(GraphEditor& graph, const Node& construct, const Node& stack) {
  Fact joined = graph.fact(construct.inputs[0]);
  const auto is_alike = [&](const std::string& name) {
    const std::optional<Dims>& dims = graph.fact(name).dims;
    return dims && std::ranges::equal(*dims, *joined.dims, &Dim::same_as);
  };
  if (!graph.is_checked(stack) || !std::ranges::all_of(construct.inputs, is_alike)) return false;
  const int axis = normalize_axis(stack.attributes.required<int64_t>("axis"), joined.rank() + 1);
  if (axis == joined.rank()) return false;
  Dims sizes = *joined.dims;
  sizes.insert(sizes.begin() + axis, std::ssize(construct.inputs));
  joined = {.type = joined.type, .dims = joined.dims};
  (*joined.dims)[axis] = Dim();

  Node concat = recast(construct, "Concat", construct.inputs);
  concat.attributes.set("axis", int64_t{axis});
  concat.outputs = {graph.fresh_name(construct.outputs[0] + "_joined")};
  graph.refine(concat.outputs[0], std::move(joined));
  if (!reshape_by_constant(graph, stack, concat.outputs[0], sizes)) return false;
  graph.replace(construct, std::move(concat));
  return true;
}

bool dissolve(GraphEditor& graph, const Node& node) {
  const bool is_split = node.is("SplitToSequence");
  if ((!is_split && !node.is("SequenceConstruct")) || !graph.is_checked(node)) return false;
  const std::string sequence = node.outputs[0];
  const Readers readers = graph.readers(sequence);
  if (readers.empty() || !graph.is_used_only_by(sequence, readers) ||
      !kRunnableTypes.kSet.contains(graph.fact(node.inputs[0]).type)) {
    return false;
  }
  if (!is_split && readers.size() == 1 && is_stack(*readers[0])) {
    return dissolve_stack(graph, node, *readers[0]);
  }

  std::optional<Shape> sizes;
  if (is_split) sizes = part_sizes(node, Inputs<Fact>(graph.input_facts(node)), kMostParts);
  if (is_split && (!sizes || sizes->empty())) return false;
  const int64_t count = is_split ? std::ssize(*sizes) : std::ssize(node.inputs);
  const int64_t axis = is_split ? attribute<int64_t>(node, "axis") : 0;
  const bool squeezed = is_split && drops_split_axis(node);
  if (!std::ranges::all_of(readers, [&](const Node* reader) {
        return can_read_items(graph, *reader, count, squeezed);
      })) {
    return false;
  }

  std::vector<std::string> items = node.inputs;
  if (is_split) {
    items.resize(count);
    for (int64_t i = 0; i < count; ++i) {
      items[i] = graph.fresh_name(sequence + "_" + std::to_string(i));
    }
    Node split = recast(node, "Split", {node.inputs[0]});
    split.outputs = items;
    split.attributes.set("axis", axis);
    add_list(graph, split, "split", *sizes);
    graph.replace(node, std::move(split));
  }
  for (const Node* reader : readers) {
    read_items(graph, *reader, items, squeezed ? std::optional(axis) : std::nullopt);
  }
  return true;
}

}  // namespace

int dissolve_sequences(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return dissolve(graph, node); });
}

}  // namespace pellucid
