#include "runtime/plan/concat_parts.h"

#include <algorithm>
#include <optional>
#include <span>
#include <unordered_map>

#include "ops/shapes/inference.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

/// In nodes. A value that waits longer for its Concat, as a U-Net's skip does, is copied: the whole
/// would take up memory all that time, and leave the cache between its parts.
constexpr size_t kLongestWait = 12;

bool is_along_channels(const Node& node) { return node.attributes.integer("axis", 0) == 1; }

bool is_channel_concat(const Node& node) {
  return node.is("Concat") && node.has_output(0) && is_along_channels(node);
}

bool holds_convolution(const Node& node) {
  return node.is("Conv") || std::ranges::any_of(node.body, holds_convolution);
}

/// The channels that values are expected to have. Unlike infer_graph(), it reads no large weight,
/// for which a program's graph has only a placeholder.
class ChannelCounts {
 public:
  explicit ChannelCounts(const Graph& graph) {
    constexpr int64_t kMostRead = 64;
    int64_t symbols = 0;
    for (const Declaration& input : graph.inputs) {
      if (input.type.kind != ValueType::Kind::kTensor || !input.type.shape) continue;
      Dims dims;
      for (const Dimension& each : *input.type.shape) {
        dims.push_back(each.size && *each.size >= 0 ? Dim(*each.size) : Dim::symbol(symbols++));
      }
      facts_[input.name] = {.type = input.type.element, .dims = std::move(dims)};
    }
    for (const Initializer& each : graph.initializers) {
      // A run may override it.
      if (std::ranges::count(graph.inputs, each.name, &Declaration::name) > 0) continue;
      const Tensor& value = each.value;
      facts_[each.name] =
          value.size() <= kMostRead ? Fact::of(value) : Fact::of(value.type(), value.shape());
    }
    for (const Node& node : graph.nodes) visit(node);
  }

  bool has_value(const std::string& name) const { return facts_.contains(name); }

  /// 0 unless it is a float32 image or sequence with a known number of them.
  int64_t of(const std::string& name) const {
    const auto found = facts_.find(name);
    if (found == facts_.end()) return 0;
    const Fact& fact = found->second;
    if (fact.type != ElementType::kFloat32 || !fact.dims || fact.dims->size() < 3) return 0;
    return (*fact.dims)[1].is_number() ? (*fact.dims)[1].number() : 0;
  }

 private:
  void visit(const Node& node) {
    for (const Node& inner : node.body) visit(inner);
    if (node.is_fused()) return;
    std::vector<const Fact*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : &facts_[name]);
    }
    std::vector<Fact> outputs;
    try {
      outputs = infer_node(node, Inputs<Fact>(inputs));
    } catch (const Error&) {
      outputs.resize(node.outputs.size());  // Planning reports it, if the node is ever needed.
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.has_output(i)) facts_[node.outputs[i]] = std::move(outputs[i]);
    }
  }

  Facts facts_;
};

/// Ranges overlap only where they hold the same elements, so nothing in a whole is ever changed.
class PartAssignment {
 public:
  explicit PartAssignment(const Graph& graph) : channels_(graph) {
    // Backward, so that the Concats of a growing chain lie within the last.
    for (size_t i = graph.nodes.size(); i-- > 0;) {
      const Node& node = graph.nodes[i];
      if (is_channel_concat(node)) assign_concat(node);
      if (node.is("Split") && is_along_channels(node) && !node.outputs.empty()) {
        if (const auto range = range_of(node.outputs)) parts_.try_emplace(node.inputs[0], *range);
      }
    }
  }

  const ConcatPart* find(const std::string& name) const {
    const auto found = parts_.find(name);
    return found == parts_.end() ? nullptr : &found->second;
  }

 private:
  /// What the values take together, if each lies right after the one before.
  std::optional<ConcatPart> range_of(std::span<const std::string> names) const {
    const ConcatPart* front = find(names.front());
    if (front == nullptr) return std::nullopt;
    ConcatPart range{front->whole, front->whole_channels, front->first, 0, {}};
    for (const std::string& name : names) {
      const ConcatPart* part = find(name);
      if (part == nullptr || part->whole != range.whole ||
          part->first != range.first + range.channels) {
        return std::nullopt;
      }
      range.channels += part->channels;
    }
    return range;
  }

  void assign_concat(const Node& concat) {
    const int64_t channels = channels_.of(concat.outputs[0]);
    std::vector<int64_t> pieces;
    pieces.reserve(concat.inputs.size());
    for (const std::string& name : concat.inputs) pieces.push_back(channels_.of(name));
    const std::string whole = "(parts of " + concat.outputs[0] + ")";
    if (channels == 0 || std::ranges::count(pieces, 0) > 0 || channels_.has_value(whole)) return;

    const ConcatPart own =
        range_of(concat.inputs).value_or(ConcatPart{whole, channels, 0, channels, {}});
    ConcatPart& joined = parts_.try_emplace(concat.outputs[0], own).first->second;
    int64_t first = joined.first;
    for (size_t i = 0; i < pieces.size(); first += pieces[i++]) {
      parts_.try_emplace(concat.inputs[i],
                         ConcatPart{joined.whole, joined.whole_channels, first, pieces[i], {}});
    }
    joined.pieces = std::move(pieces);
  }

  ChannelCounts channels_;
  std::unordered_map<std::string_view, ConcatPart> parts_;
};

/// Whether the widest input lies with its channels innermost, or another is in the whole already.
bool suits_whole(const Node& concat, const ConcatPart& part, PlanBuilder& builder) {
  if (!builder.values().at(part.whole).forms.empty()) return true;
  const auto widest = std::ranges::max_element(part.pieces);
  const PlannedValue& value = builder.values().at(concat.inputs[widest - part.pieces.begin()]);
  return *widest > 1 && !value.forms.empty() && value.forms.front().strides[1] == 1;
}

}  // namespace

void assign_concat_parts(const Graph& graph, std::vector<Task>& tasks) {
  // Only convolutions put the channels innermost.
  if (std::ranges::none_of(graph.nodes, is_channel_concat) ||
      std::ranges::none_of(graph.nodes, holds_convolution)) {
    return;
  }
  const PartAssignment assignment(graph);
  // By value, the next Concat that reads it.
  std::unordered_map<std::string_view, size_t> joined_at;
  for (size_t i = tasks.size(); i-- > 0;) {
    Task& task = tasks[i];
    const bool joins = is_channel_concat(*task.node);
    if (joins) {
      for (const std::string& name : task.node->inputs) joined_at[name] = i;
    }
    const std::vector<std::string>& outputs = task.node->outputs;
    const ConcatPart* part = outputs.size() == 1 ? assignment.find(outputs[0]) : nullptr;
    if (part == nullptr) continue;
    const auto reader = joined_at.find(outputs[0]);
    if (!joins && reader != joined_at.end() && reader->second - i > kLongestWait) continue;
    task.part = *part;
    task.names.insert(task.names.begin() + static_cast<ptrdiff_t>(task.reads++), part->whole);
    // Its fragments depend on its range, so it shares them with no other node.
    task.node_class = static_cast<int>(tasks.size() + i);
  }
}

bool lower_in_whole(const Node& node, PlanBuilder& builder) {
  const ConcatPart* part = node.is("Concat") ? builder.part_of(node.outputs[0]) : nullptr;
  if (part == nullptr) return false;
  const auto channels_of = [&](const std::string& name) {
    const Shape shape = builder.fact(name).shape();
    return shape.size() > 1 ? shape[1] : 0;
  };
  if (!std::ranges::equal(node.inputs, part->pieces, {}, channels_of) ||
      !suits_whole(node, *part, builder)) {
    return false;
  }
  const std::optional<Operand> output = builder.place_in_whole(node.outputs[0]);
  if (!output) return false;

  builder.name_kernel(StepKind::kView);
  int64_t first = 0;
  for (const std::string& name : node.inputs) {
    const Operand place = output->viewed({builder.fact(name).shape(), output->strides}, first);
    first += place.shape[1];
    if (std::ranges::count(builder.values().at(name).forms, place) > 0) continue;
    builder.emit_copy(builder.input(name), place);
    // The next Concat of a chain finds it there.
    if (!builder.weight(name)) builder.add_form(name, place);
    builder.name_kernel("copy");
  }
  builder.alias(node.outputs[0], *output);
  return true;
}

}  // namespace pellucid
