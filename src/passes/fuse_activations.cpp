#include <algorithm>
#include <numbers>

#include "ops/fused.h"
#include "passes/fusion.h"
#include "passes/passes.h"
#include "passes/pattern.h"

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
  const auto pow = [](const Pattern& a, const Pattern& b) { return Pattern::call("Pow", {a, b}); };
  constexpr double kSqrt2 = std::numbers::sqrt2;
  constexpr double kSqrt2OverPi = kSqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;

  const Pattern x = Pattern::variable(0);
  return {
      {fused::kSilu, "Sigmoid", x * sigmoid(x)},
      {fused::kGelu, "Erf", x * (erf(x / kSqrt2) + 1) * 0.5},
      {fused::kGelu, "Erf", x * (erf(x * (1 / kSqrt2)) + 1) * 0.5},
      {fused::kGeluTanh, "Tanh", x * (tanh(kSqrt2OverPi * (x + kCubic * pow(x, 3))) + 1) * 0.5},
      {fused::kGeluTanh, "Tanh", x * (tanh(kSqrt2OverPi * (x + kCubic * x * x * x)) + 1) * 0.5},
      {fused::kGeluTanh, "Tanh", x * (tanh(kSqrt2OverPi * x * (1 + kCubic * x * x)) + 1) * 0.5},
  };
}

/// In every formula, the main node leads to the result through at most an Add and two Muls.
constexpr int kMostNodesAfterMain = 3;

bool fuse_around(GraphEditor& graph, const Node& main, const Activation& activation) {
  if (!main.is(activation.main) || !graph.is_checked(main)) return false;
  if (graph.fact(main.outputs[0]).type != ElementType::kFloat32) return false;
  const Node* root = &main;
  for (int step = 0; step < kMostNodesAfterMain; ++step) {
    root = graph.sole_reader(root->outputs[0]);
    if (root == nullptr || !graph.is_checked(*root)) return false;
    const std::optional<Match> found = match(graph, activation.formula, *root);
    if (!found || std::ranges::find(found->nodes, &main) == found->nodes.end()) continue;
    fuse(graph, {activation.kind, found->nodes, &main, found->variables[0]});
    return true;
  }
  return false;
}

}  // namespace

int fuse_activations(GraphEditor& graph) {
  static const std::vector<Activation> kActivations = activations();
  return graph.rewrite_each([&](const Node& node) {
    return std::ranges::any_of(kActivations, [&](const Activation& activation) {
      return fuse_around(graph, node, activation);
    });
  });
}

}  // namespace pellucid
