#include "gpu/lowering/epilogue.h"

#include <algorithm>

#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"

namespace pellucid::gpu {
namespace {

Activation activation_of(const Node& node) {
  if (node.is("Relu")) return Activation::kRelu;
  const bool is_gelu_tanh =
      node.is_fused(fused::kGeluTanh) ||
      (node.is("Gelu") && attribute<std::string>(node, "approximate") == "tanh");
  return is_gelu_tanh ? Activation::kGeluTanh : Activation::kNone;
}

}  // namespace

EpilogueTerms::EpilogueTerms(const Node& node)
    : rest(std::span(node.body).subspan(node.is_fused() ? 1 : 0)),
      result(gemm_node(node).outputs[0]) {}

void EpilogueTerms::absorb(int channel_axis, std::span<const Activation> activations,
                           const Target& target) {
  const Shape shape = target.shape(result);
  for (; !rest.empty() && activation == Activation::kNone; rest = rest.subspan(1)) {
    const Node& next = rest.front();
    if (std::ranges::count(next.inputs, result) != 1 || target.shape(next.outputs[0]) != shape)
      return;
    if (next.is("Add") && next.opset >= kNumpyBroadcastingSince) {
      const std::string& other = next.inputs[next.inputs[0] == result ? 1 : 0];
      if (bias.empty() && is_per_channel(target.shape(other), shape, channel_axis)) {
        bias = other;
      } else if (residual.empty() && target.shape(other) == shape) {
        residual = other;
      } else {
        return;
      }
    } else if (std::ranges::count(activations, activation_of(next)) != 0) {
      activation = activation_of(next);
    } else {
      return;
    }
    result = next.outputs[0];
  }
}

bool EpilogueTerms::finish(Formula& formula, Formula::Term start, const Target& target) const {
  const Shape shape = target.shape(result);
  formula.name(result, start);
  // The launch works in place, so no node may broadcast the result to more elements.
  const auto adds = [&](const Node& node) {
    return target.shape(node.outputs[0]) == shape && formula.add(node);
  };
  return std::ranges::all_of(rest, adds) && formula.fits(static_cast<int>(shape.size()));
}

}  // namespace pellucid::gpu
