// Folds nodes that scale and shift each channel into the weights and bias of the node before them.

#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "core/numeric/exact_sums.h"
#include "core/tensor/shape.h"
#include "ops/schema/arguments.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

using Numbers = std::vector<double>;

/// y[c] = x[c] * scale[c] + shift[c]
struct ChannelMap {
  Numbers scale;
  Numbers shift;
  /// Whether the formula's own constants are rounded, so that it has no exact results to keep.
  bool rounds = false;
};

/// Where the channels lie in a node's result, and in its weights, which are input 1.
struct Channels {
  int64_t count = 0;
  /// Of the result; at least this where it is not known.
  int rank = 0;
  int axis_from_end = 1;
  int weights_axis = 0;
  /// The weights are this many blocks, each for its own run of the channels.
  int64_t blocks = 1;
};

bool has_weights(const Node& node) {
  return node.is("Conv") || node.is("ConvTranspose") || node.is("MatMul") ||
         (node.is("Gemm") && node.opset >= kNumpyBroadcastingSince) ||
         (node.is("BatchNormalization") && is_plain_batch_norm(node));
}

std::optional<Channels> channels_of(const GraphEditor& graph, const Node& node) {
  const Fact& weights = graph.fact(node.inputs[1]);
  const int rank = graph.least_rank(node.outputs[0]);
  if (!weights.is_concrete() || element_count(weights.shape()) == 0) return std::nullopt;
  const Shape shape = weights.shape();
  if (node.is("Conv") || node.is("BatchNormalization")) {
    if (rank < 2) return std::nullopt;
    return Channels{shape[0], rank, rank - 1, 0};
  }
  if (node.is("ConvTranspose")) {
    const int64_t groups = attribute<int64_t>(node, "group");
    return Channels{shape[1] * groups, rank, rank - 1, 1, groups};
  }
  if (shape.size() != 2) return std::nullopt;
  const int axis = node.is("Gemm") && attribute<bool>(node, "transB") ? 0 : 1;
  return Channels{shape[axis], std::max(rank, 1), 1, axis};
}

/// A constant that is a list with one number for each channel.
std::optional<Numbers> listed(const GraphEditor& graph, const std::string& name,
                              const Channels& channels) {
  const Tensor* value = graph.constant(name);
  if (value == nullptr || value->shape() != Shape{channels.count}) return std::nullopt;
  return to_doubles(*value);
}

/// A constant that broadcasts to one number for each channel, and leaves the result's shape alone.
std::optional<Numbers> broadcast(const GraphEditor& graph, const std::string& name,
                                 const Channels& channels) {
  const Tensor* value = graph.constant(name);
  if (value == nullptr || value->rank() > channels.rank) return std::nullopt;
  if (value->size() == 1) return Numbers(channels.count, to_doubles(*value)[0]);
  const int axis = value->rank() - channels.axis_from_end;
  if (axis < 0 || value->shape()[axis] != channels.count || value->size() != channels.count) {
    return std::nullopt;
  }
  return to_doubles(*value);
}

/// What `node` does to the value `x`, if that is a map of one of the kinds that a pass folds.
using MapReader = std::optional<ChannelMap> (*)(const GraphEditor& graph, const Node& node,
                                                const std::string& x, const Channels& channels);

std::optional<ChannelMap> batch_norm_map(const GraphEditor& graph, const Node& node,
                                         const std::string& x, const Channels& channels) {
  if (!node.is("BatchNormalization") || !is_plain_batch_norm(node) || node.inputs[0] != x ||
      graph.least_rank(x) != channels.axis_from_end + 1) {
    return std::nullopt;
  }
  auto gamma = listed(graph, node.inputs[1], channels);
  auto beta = listed(graph, node.inputs[2], channels);
  const auto mean = listed(graph, node.inputs[3], channels);
  const auto variance = listed(graph, node.inputs[4], channels);
  if (!gamma || !beta || !mean || !variance) return std::nullopt;
  const double epsilon = attribute<float>(node, "epsilon");
  ChannelMap map{std::move(*gamma), std::move(*beta)};
  for (int64_t c = 0; c < channels.count; ++c) {
    const auto square = static_cast<float>((*variance)[c] + epsilon);
    const double root = std::sqrt(square);  // A float's.
    map.rounds |= root * root != square;
    map.scale[c] /= std::sqrt((*variance)[c] + epsilon);
    map.shift[c] -= (*mean)[c] * map.scale[c];
  }
  return map;
}

std::optional<ChannelMap> arithmetic_map(const GraphEditor& graph, const Node& node,
                                         const std::string& x, const Channels& channels) {
  if (node.inputs.size() != 2 || node.opset < kNumpyBroadcastingSince) return std::nullopt;
  const bool leads = node.inputs[0] == x;
  const bool scales = node.is("Mul") || (node.is("Div") && leads);
  if (!scales && !node.is("Add") && !node.is("Sub")) return std::nullopt;
  std::optional<Numbers> operand = broadcast(graph, node.inputs[leads ? 1 : 0], channels);
  if (!operand) return std::nullopt;
  for (double& number : *operand) {
    if (node.is("Div")) number = 1 / number;
    if (node.is("Sub") && leads) number = -number;
  }
  if (scales) return ChannelMap{std::move(*operand), Numbers(channels.count)};
  return ChannelMap{Numbers(channels.count, node.is("Sub") && !leads ? -1 : 1),
                    std::move(*operand)};
}

/// What the node adds to each channel. Nothing unless that is a constant.
std::optional<Numbers> own_bias(const GraphEditor& graph, const Node& node,
                                const Channels& channels) {
  const double beta = node.is("Gemm") ? attribute<float>(node, "beta") : 1;
  if (!node.has_input(2) || beta == 0) return Numbers(channels.count);
  std::optional<Numbers> bias =
      (node.is("Gemm") ? broadcast : listed)(graph, node.inputs[2], channels);
  if (!bias) return std::nullopt;
  for (double& number : *bias) number *= beta;
  return bias;
}

/// Whether a weight keeps its range when scaled. An infinite weight would make NaN of a zero input,
/// and a zero weight of an infinite one. A subnormal one has lost digits, and is slow.
template <typename T>
bool keeps_range(T weight, T scaled) {
  return std::isnormal(scaled) ||
         (std::isfinite(scaled) && std::fpclassify(scaled) == std::fpclassify(weight));
}

/// The weights with each channel scaled. Nothing unless each weight keeps its range.
std::optional<Tensor> scale_weights(const Tensor& tensor, const Channels& channels,
                                    const Numbers& scale) {
  const int axis = channels.weights_axis;
  const int64_t count = tensor.shape()[axis];
  const int64_t block_size = tensor.size() / channels.blocks;
  Tensor result(tensor.type(), tensor.shape());
  const int64_t run = element_count(std::span(tensor.shape()).subspan(axis + 1));
  bool in_range = true;
  visit_type(kFloats, tensor.type(), [&]<typename T>(T) {
    const T* from = tensor.values<T>().data();
    T* to = result.values<T>().data();
    for (int64_t done = 0; done < tensor.size(); done += count * run) {
      for (const double factor : std::span(scale).subspan(done / block_size * count, count)) {
        for (int64_t i = 0; i < run; ++i) {
          *to = static_cast<T>(*from * factor);
          in_range &= keeps_range(*from++, *to++);
        }
      }
    }
  });
  return in_range ? std::optional(result) : std::nullopt;
}

/// Nothing when a number is not finite in `type`.
std::optional<Tensor> bias_of(const Numbers& shift, ElementType type) {
  Tensor bias = convert(Tensor::of({std::ssize(shift)}, shift), type);
  const auto is_finite = [](double number) { return std::isfinite(number); };
  return std::ranges::all_of(to_doubles(bias), is_finite) ? std::optional(bias) : std::nullopt;
}

bool has_exact_sums(const Tensor& weights) {
  bool exact = false;
  visit_type(kFloats, weights.type(),
             [&]<typename T>(T) { exact = pellucid::has_exact_sums(weights.values<T>()); });
  return exact;
}

bool all_are(const Numbers& numbers, double value) {
  return std::ranges::all_of(numbers, [&](double number) { return number == value; });
}

/// The maps that follow a node, each the only reader of the one before, and what they do together.
struct Chain {
  std::vector<const Node*> nodes;
  ChannelMap map;
};

Chain chain_after(const GraphEditor& graph, const Node& node, const Channels& channels,
                  MapReader read) {
  Chain chain{.map = {Numbers(channels.count, 1), Numbers(channels.count)}};
  for (const Node* last = &node;;) {
    const Node* next = graph.sole_reader(last->outputs[0]);
    if (next == nullptr || !graph.is_checked(*next)) return chain;
    const std::optional<ChannelMap> map = read(graph, *next, last->outputs[0], channels);
    if (!map) return chain;
    for (int64_t c = 0; c < channels.count; ++c) {
      chain.map.scale[c] *= map->scale[c];
      chain.map.shift[c] = chain.map.shift[c] * map->scale[c] + map->shift[c];
    }
    chain.map.rounds |= map->rounds;
    chain.nodes.push_back(last = next);
  }
}

bool explain_shared_result(GraphEditor& graph, const Node& node, const Channels& channels,
                           MapReader read) {
  const std::string& result = node.outputs[0];
  for (const Node* reader : graph.readers(result)) {
    // A Mul or Div beside other readers is part of a formula, such as an activation.
    if (!reader->is("BatchNormalization") && !reader->is("Add")) continue;
    if (graph.is_checked(*reader) && read(graph, *reader, result, channels)) {
      return graph.decline(node, "its output " + graph.other_use(result, {reader}));
    }
  }
  return false;
}

/// MatMul has no bias, so an Add takes the place of `last`.
void replace_with_add(GraphEditor& graph, const Node& matmul, Node folded, const Node& last,
                      Tensor bias) {
  Node add{.op_type = "Add",
           .outputs = folded.outputs,
           .opset = last.opset,
           .name = last.name,
           .origin = last.origin};
  folded.outputs = {graph.fresh_name(matmul.outputs[0])};
  graph.refine(folded.outputs[0], graph.fact(matmul.outputs[0]));
  add.inputs = {folded.outputs[0], graph.new_constant(add.outputs[0] + "_bias", std::move(bias))};
  graph.replace(last, std::move(add));
  graph.replace(matmul, std::move(folded));
}

bool fold(GraphEditor& graph, const Node& node, MapReader read) {
  if (!graph.is_checked(node) || !has_weights(node)) return false;
  const std::optional<Channels> channels = channels_of(graph, node);
  if (!channels) return false;
  auto [followers, map] = chain_after(graph, node, *channels, read);
  if (followers.empty()) return explain_shared_result(graph, node, *channels, read);
  const bool scales = !all_are(map.scale, 1);
  if (node.is("MatMul") && !scales) return false;

  const Tensor* weights = graph.constant(node.inputs[1]);
  const std::optional<Numbers> bias = own_bias(graph, node, *channels);
  if (weights == nullptr && scales) return graph.decline(node, "the weights are not constant");
  if (!bias) return graph.decline(node, "the bias is not one constant for each channel");
  const ElementType type = graph.fact(node.inputs[1]).type;
  // Rounding new weights to a half type would cost too much accuracy.
  if (!kFloats.kSet.contains(type))
    return graph.decline(node, "the weights are not float32 or float64");
  if (std::ranges::count(map.scale, 0) > 0) return graph.decline(node, "a scale is 0");
  for (int64_t c = 0; c < channels->count; ++c) map.shift[c] += (*bias)[c] * map.scale[c];
  std::optional<Tensor> new_bias = bias_of(map.shift, type);
  std::optional<Tensor> new_weights =
      scales ? scale_weights(*weights, *channels, map.scale) : Tensor();
  if (!new_weights || !new_bias)
    return graph.decline(node, "the folded weights would not be finite, or would underflow");
  if (scales && !map.rounds && has_exact_sums(*weights) && !has_exact_sums(*new_weights)) {
    return graph.decline(node, "its sums can be exact, and those of the folded weights could not");
  }
  const Node& last = *followers.back();
  if (!may_change_rounding(graph, node, last.outputs[0])) return false;

  const bool needs_bias = node.has_input(2) || !all_are(map.shift, 0);
  const bool needs_add = needs_bias && node.is("MatMul");
  Node folded = node;
  folded.outputs = {last.outputs[0]};
  if (scales) folded.inputs[1] = graph.revise_constant(node.inputs[1], std::move(*new_weights));
  for (const Node* follower : followers) {
    if (follower != &last || !needs_add) absorb(folded.origin, *follower);
  }
  if (needs_add) {
    replace_with_add(graph, node, std::move(folded), last, std::move(*new_bias));
    return true;
  }
  if (needs_bias) {
    folded.inputs.resize(std::max<size_t>(folded.inputs.size(), 3));
    folded.inputs[2] = graph.constant(folded.inputs[2]) != nullptr
                           ? graph.revise_constant(node.inputs[2], std::move(*new_bias))
                           : graph.new_constant(last.outputs[0] + "_bias", std::move(*new_bias));
    folded.attributes.erase("beta");
  }
  graph.replace(last, std::move(folded));
  return true;
}

}  // namespace

int fold_batch_norms(GraphEditor& graph) {
  // Not into one another: a chain that cannot be folded would be followed from each of its nodes.
  return graph.rewrite_each([&](const Node& node) {
    return !node.is("BatchNormalization") && fold(graph, node, batch_norm_map);
  });
}

int fold_arithmetic(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return fold(graph, node, arithmetic_map); });
}

}  // namespace pellucid
