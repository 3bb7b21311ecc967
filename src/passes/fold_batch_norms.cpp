#include <cmath>

#include "core/convert.h"
#include "ops/arguments.h"
#include "passes/fusion.h"
#include "passes/passes.h"

namespace pellucid {
namespace {

/// y[c] = x[c] * scale[c] + shift[c]
struct ChannelMap {
  std::vector<double> scale;
  std::vector<double> shift;
};

std::optional<std::vector<double>> channel_constant(const GraphEditor& graph,
                                                    const std::string& name, int64_t channels) {
  const Tensor* value = graph.constant(name);
  if (value == nullptr || value->shape() != Shape{channels}) return std::nullopt;
  return to_doubles(*value);
}

/// Extends `map` by `node`, if that is a BatchNormalization with constant parameters.
bool append(const GraphEditor& graph, const Node& node, ChannelMap& map) {
  if (!node.is("BatchNormalization") || !graph.is_checked(node) || !is_plain_batch_norm(node)) {
    return false;
  }
  const int64_t channels = std::ssize(map.scale);
  const auto gamma = channel_constant(graph, node.inputs[1], channels);
  const auto beta = channel_constant(graph, node.inputs[2], channels);
  const auto mean = channel_constant(graph, node.inputs[3], channels);
  const auto variance = channel_constant(graph, node.inputs[4], channels);
  if (!gamma || !beta || !mean || !variance) return false;
  const double epsilon = node.attributes.real("epsilon", 1e-5F);
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = (*gamma)[c] / std::sqrt((*variance)[c] + epsilon);
    map.scale[c] *= factor;
    map.shift[c] = (map.shift[c] - (*mean)[c]) * factor + (*beta)[c];
  }
  return true;
}

/// `tensor` with each slice along its first axis scaled. Nothing when a result is not finite: an
/// infinite weight would make NaN of a zero, where the two nodes give an infinity.
std::optional<Tensor> scale_channels(const Tensor& tensor, const std::vector<double>& scale) {
  Tensor result(tensor.type(), tensor.shape());
  bool finite = true;
  visit_type(kFloats, tensor.type(), [&]<typename T>(T) {
    const T* from = tensor.values<T>().data();
    T* to = result.values<T>().data();
    const int64_t count = tensor.size() / std::ssize(scale);
    for (const double factor : scale) {
      for (int64_t i = 0; i < count; ++i) {
        *to = static_cast<T>(*from++ * factor);
        finite &= std::isfinite(*to++);
      }
    }
  });
  return finite ? std::optional(result) : std::nullopt;
}

bool fold(GraphEditor& graph, const Node& conv) {
  if (!conv.is("Conv") || !graph.is_checked(conv)) return false;
  const Tensor* weights = graph.constant(conv.inputs[1]);
  // Rounding new weights to a half type would cost too much accuracy.
  if (weights == nullptr || weights->size() == 0 || !kFloats.kSet.contains(weights->type())) {
    return false;
  }
  const int64_t channels = weights->shape()[0];
  const auto bias = conv.has_input(2) ? channel_constant(graph, conv.inputs[2], channels)
                                      : std::vector<double>(channels);
  if (!bias) return false;

  ChannelMap map{.scale = std::vector<double>(channels, 1), .shift = *bias};
  std::vector<const Node*> norms;
  for (const Node* next = graph.sole_reader(conv.outputs[0]);
       next != nullptr && append(graph, *next, map); next = graph.sole_reader(next->outputs[0])) {
    norms.push_back(next);
  }
  if (norms.empty()) return false;

  const Tensor ones = Tensor::of({channels}, std::vector<double>(channels, 1));
  std::optional<Tensor> new_weights = scale_channels(*weights, map.scale);
  std::optional<Tensor> new_bias = scale_channels(convert(ones, weights->type()), map.shift);
  if (!new_weights || !new_bias) return false;

  const Node& last = *norms.back();
  Node folded = conv;
  folded.inputs = {conv.inputs[0], graph.revise_constant(conv.inputs[1], std::move(*new_weights)),
                   graph.revise_constant(conv.has_input(2) ? conv.inputs[2] : last.inputs[2],
                                         std::move(*new_bias))};
  folded.outputs = {last.outputs[0]};
  for (const Node* norm : norms) absorb(folded.origin, *norm);
  graph.replace(last, std::move(folded));
  return true;
}

}  // namespace

int fold_batch_norms(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return fold(graph, node); });
}

}  // namespace pellucid
