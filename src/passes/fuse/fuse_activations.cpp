#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"
#include "passes/rewrite/pattern.h"

namespace pellucid {
namespace {

struct Activation {
  std::string_view kind;
  /// The operator at its heart.
  std::string_view main;
  Pattern formula;
};

std::vector<Activation> activations() {
  const auto erf = [](const Pattern& a) { return Pattern::call("Erf", {a}); };
  const auto tanh = [](const Pattern& a) { return Pattern::call("Tanh", {a}); };
  const auto sigmoid = [](const Pattern& a) { return Pattern::call("Sigmoid", {a}); };
  const auto hard_sigmoid = [](const Pattern& a) { return Pattern::call("HardSigmoid", {a}); };
  const auto pow = [](const Pattern& a, const Pattern& b) { return Pattern::call("Pow", {a, b}); };
  const auto relu6 = [](const Pattern& a) { return Pattern::call("Clip", {a, 0, 6}); };
  constexpr double kSqrt2 = std::numbers::sqrt2;
  constexpr double kSqrt2OverPi = kSqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;

  const Pattern x = Pattern::variable(0);
  return {
      {fused::kSilu, "Sigmoid", x * sigmoid(x)},
      {fused::kHardSwish, "HardSigmoid", x * hard_sigmoid(x)},
      {fused::kHardSwish, "Clip", x * relu6(x + 3) / 6},
      {fused::kHardSwish, "Clip", x * (relu6(x + 3) / 6)},
      {fused::kHardSwish, "Clip", x * relu6(x + 3) * (1.0 / 6)},
      {fused::kGelu, "Erf", x * (erf(x / kSqrt2) + 1) * 0.5},
      {fused::kGelu, "Erf", x * (erf(x * (1 / kSqrt2)) + 1) * 0.5},
      {fused::kGeluTanh, "Tanh", x * (tanh(kSqrt2OverPi * (x + kCubic * pow(x, 3))) + 1) * 0.5},
      {fused::kGeluTanh, "Tanh", x * (tanh(kSqrt2OverPi * (x + kCubic * x * x * x)) + 1) * 0.5},
      {fused::kGeluTanh, "Tanh", x * (tanh(kSqrt2OverPi * x * (1 + kCubic * x * x)) + 1) * 0.5},
  };
}

/// HardSigmoid's default slope is 1 / 5.
bool is_gate_of_hard_swish(const Node& node) {
  return std::abs(attribute<float>(node, "alpha") * 6 - 1) < 5e-6F &&
         attribute<float>(node, "beta") == 0.5F;
}

bool fuse_activation(GraphEditor& graph, const Node& root, const Activation& activation) {
  const std::optional<Match> found = match(graph, activation.formula, root);
  if (!found) return false;
  const Node& main = found->last(activation.main);
  if (main.is("HardSigmoid") && !is_gate_of_hard_swish(main)) return false;
  if (!gives_float32(graph, root)) return graph.decline(main, "its type is not float32");
  if (!may_change_rounding(graph, main, root.outputs[0])) return false;
  fuse(graph, {.kind = activation.kind,
               .nodes = found->nodes,
               .main = &main,
               .first_input = found->variables[0]});
  return true;
}

}  // namespace

int fuse_activations(GraphEditor& graph) {
  static const std::vector<Activation> kActivations = activations();
  return graph.rewrite_each([&](const Node& node) {
    return (node.is("Mul") || node.is("Div")) &&
           std::ranges::any_of(kActivations, [&](const Activation& activation) {
             return fuse_activation(graph, node, activation);
           });
  });
}

}  // namespace pellucid
