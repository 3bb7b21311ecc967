#include "formats/onnxruntime/blocked_values.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

/// Whether onnxruntime runs the operator on blocks as they are: its choice, and so no trait.
bool passes_blocks_on(const Node& node) {
  static constexpr std::array<std::string_view, 18> kNames = {
      "Add",         "Clip",      "Div",      "Elu",       "FastGelu", "Gelu",
      "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "Mul",      "QuickGelu",
      "Relu",        "Sigmoid",   "Softplus", "Sub",       "Sum",      "Tanh"};
  return (node.domain.empty() || node.domain == kMicrosoftDomain) &&
         std::ranges::find(kNames, node.op_type) != kNames.end();
}

}  // namespace

BlockedValues::BlockedValues(Graph& graph, const Facts& facts, BlockSize& block_size)
    : facts_(facts), block_size_(block_size) {
  const auto is_blocked = [&](const Value& value) { return contains(value); };
  for (Node& node : graph.nodes) {
    try {
      if (node.domain == kNchwcDomain) {
        visit_nchwc(node);
      } else if (!sets_.empty() && std::ranges::any_of(names_read(node), is_blocked)) {
        visit_reader(node);
      }
    } catch (const Error& error) {
      rethrow_in(node.label(), error);
    }
  }
  for (const Declaration& output : graph.outputs) {
    if (contains(output.name)) {
      Builder::refuse(fmt::format("output '{}', which is in NCHWc blocks,", output.name));
    }
  }
}

BlockedValues::Channels BlockedValues::channels(const Value& value) const {
  Channels found = forest_[root_of(value)].channels;
  if (found.needed == 0) found.needed = kAll;
  if (found.padded != 0) found.needed = std::min(found.needed, found.padded);
  return found;
}

BlockedFilter BlockedValues::filter_of(const Node& conv) const {
  const Tensor* filter = conv.has_input(1) ? constant(conv.inputs[1]) : nullptr;
  if (filter == nullptr) Builder::refuse("a blocked filter that is not an initializer");
  return {conv, *filter, contains(conv.inputs[0]), block_size_};
}

void BlockedValues::note_true_channels(const Value& value, int64_t count) const {
  const int64_t padded = channels(value).padded;
  if (padded == 0) return;
  const auto fits = [&](int64_t block) {
    return count <= padded && round_up(count, block) == padded;
  };
  block_size_.note(fits(8), fits(16),
                   fmt::format("the padding of {} channels to {}", count, padded));
}

size_t BlockedValues::root_of(const Value& value) const {
  const auto found = sets_.find(value);
  if (found == sets_.end()) fail(ErrorKind::kInvalidGraph, "'{}' is not in NCHWc blocks", value);
  size_t set = found->second;
  while (forest_[set].parent != set) {
    set = forest_[set].parent = forest_[forest_[set].parent].parent;
  }
  return set;
}

void BlockedValues::add(const Value& value, Channels channels) {
  sets_[value] = forest_.size();
  forest_.push_back({forest_.size(), channels});
}

void BlockedValues::merge(size_t root, Channels channels) {
  Channels& known = forest_[root].channels;
  if (known.padded != 0 && channels.padded != 0 && known.padded != channels.padded) {
    fail(ErrorKind::kInvalidGraph, "the numbers of blocked channels differ: {} and {}",
         known.padded, channels.padded);
  }
  known = {std::max(known.padded, channels.padded), std::max(known.needed, channels.needed)};
}

void BlockedValues::join(const Value& a, const Value& b) {
  const size_t kept = root_of(a);
  const size_t joined = root_of(b);
  merge(kept, forest_[joined].channels);
  forest_[joined].parent = kept;
}

const Tensor* BlockedValues::constant(const Value& value) const {
  const auto found = facts_.find(value);
  return found != facts_.end() && found->second.value ? &*found->second.value : nullptr;
}

void BlockedValues::visit_nchwc(const Node& node) {
  if (!node.has_input(0) || !node.has_output(0)) {
    fail(ErrorKind::kInvalidGraph, "the first input or output is missing");
  }
  if (node.op_type == "Conv") return visit_conv(node);
  if (node.op_type == "ReorderOutput") {
    const int64_t count = node.attributes.required<int64_t>("channels");
    if (count < 1) fail(ErrorKind::kInvalidGraph, "'channels' must be positive, but is {}", count);
    return merge(root_of(node.inputs[0]), {.needed = count});
  }
  if (node.op_type == "ReorderInput" && contains(node.inputs[0])) {
    fail(ErrorKind::kInvalidGraph, "'{}' is in NCHWc blocks already", node.inputs[0]);
  }
  add(node.outputs[0], {});
  if (node.op_type != "ReorderInput") join(node.inputs[0], node.outputs[0]);
}

void BlockedValues::visit_conv(const Node& conv) {
  const BlockedFilter filter = filter_of(conv);
  const Value& x = conv.inputs[0];
  const Value& y = conv.outputs[0];
  add(y, {.padded = filter.outputs()});
  if (filter.is_depthwise()) {
    join(x, y);
  } else if (filter.groups() > 1) {
    merge(root_of(x), {filter.inputs() * filter.groups(), kAll});
    merge(root_of(y), {.needed = kAll});
  } else if (contains(x)) {
    merge(root_of(x), {filter.inputs(), filter.inputs_in_use()});
  }
  if (conv.has_input(3)) join(conv.inputs[3], y);
}

void BlockedValues::visit_reader(Node& node) {
  if (node.is("Reshape") && is_wrapping(node)) {
    node.op_type = "Identity";
    node.inputs.resize(1);
    node.attributes = {};
  }
  const bool joins_channels = node.is("Concat") && node.attributes.integer("axis", 0) == 1;
  if ((!joins_channels && !passes_blocks_on(node)) || !node.has_output(0)) {
    Builder::refuse("this operator on a value in NCHWc blocks");
  }
  add(node.outputs[0], {.needed = joins_channels ? kAll : 0});
  for (const Value& input : node.inputs) {
    const Tensor* number = constant(input);
    if (joins_channels) {
      merge(root_of(input), {.needed = kAll});
    } else if (!input.empty() && (number == nullptr || number->size() != 1)) {
      join(input, node.outputs[0]);
    }
  }
}

bool BlockedValues::is_wrapping(const Node& reshape) {
  const Tensor* shape = reshape.has_input(1) ? constant(reshape.inputs[1]) : nullptr;
  if (shape == nullptr) return false;
  std::vector<int64_t> sizes = to_integers(*shape);
  const int64_t block = sizes.size() == 5 ? sizes.back() : 0;
  if (block != 0) sizes.pop_back();
  // Older releases leave the number of channels or of blocks to be inferred.
  const int64_t count = sizes.size() == 4 ? sizes[1] : 0;
  if (sizes != std::vector<int64_t>{0, count, 0, 0} || (count < 1 && count != -1)) return false;
  if (block != 0) {
    block_size_.note(block == 8, block == 16, fmt::format("a Reshape into blocks of {}", block));
  }
  if (count != -1 && contains(reshape.inputs[0])) {
    merge(root_of(reshape.inputs[0]),
          {.padded = element_count(Shape{count, std::max<int64_t>(block, 1)})});
  }
  return true;
}

}  // namespace pellucid::dialects
