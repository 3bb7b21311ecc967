#include <algorithm>

#include "core/numeric/convert.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"
#include "passes/rewrite/pattern.h"

namespace pellucid {
namespace {

enum NormVariable { kX, kEpsilon };

struct Norm {
  std::string_view kind;
  Pattern formula;
};

std::vector<Norm> norms() {
  const auto mean = [](const Pattern& a) { return Pattern::call("ReduceMean", {a}); };
  const auto sqrt = [](const Pattern& a) { return Pattern::call("Sqrt", {a}); };
  const auto pow = [](const Pattern& a, const Pattern& b) { return Pattern::call("Pow", {a, b}); };
  const auto square = [&](const Pattern& a) { return pow(a, 2) | (a * a); };
  const auto rsqrt = [&](const Pattern& a) {
    return Pattern::call("Reciprocal", {sqrt(a)}) | (1 / sqrt(a)) | pow(a, -0.5);
  };
  const auto normalized = [&](const Pattern& a) {
    const Pattern power = mean(square(a)) + Pattern::scalar(kEpsilon);
    return (a / sqrt(power)) | (a * rsqrt(power));
  };

  const Pattern x = Pattern::variable(kX);
  return {{fused::kLayerNorm, normalized(x - mean(x))}, {fused::kRmsNorm, normalized(x)}};
}

/// How many axes a ReduceMean averages, if they are the last ones and it keeps them; otherwise 0.
int trailing_axes(const GraphEditor& graph, const Node& mean) {
  const int rank = graph.least_rank(mean.inputs[0]);
  if (rank == 0 || !attribute<bool>(mean, "keepdims")) return 0;
  const auto axes = reduced_axes(mean, Inputs<Fact>(graph.input_facts(mean)));
  if (!axes || axes->empty() || axes->front() + std::ssize(*axes) != rank) return 0;
  return static_cast<int>(axes->size());
}

/// Extends `nodes` by a next one that applies a parameter with the shape of the last `axes` axes,
/// and returns the parameter's name; or else "".
std::string take_parameter(const GraphEditor& graph, std::vector<const Node*>& nodes,
                           std::string_view op_type, int axes) {
  const std::string& result = nodes.back()->outputs[0];
  const Node* next = graph.sole_reader(result);
  if (next == nullptr || !next->is(op_type) || !graph.is_checked(*next)) return "";
  const std::string& name = next->inputs[next->inputs[0] == result ? 1 : 0];
  const int rank = graph.least_rank(name);
  // Were computed values taken, two norms could each claim their product.
  if (graph.producer(name) != nullptr || rank < axes || rank > graph.least_rank(result)) return "";
  const std::span<const Dim> sizes = *graph.fact(name).dims;
  const std::span<const Dim> normalized = std::span(*graph.fact(result).dims).last(axes);
  if (!product(sizes.first(rank - axes)).same_as(1) ||
      !std::ranges::equal(sizes.last(axes), normalized, &Dim::same_as)) {
    return "";
  }
  nodes.push_back(next);
  return name;
}

bool fuse_norm(GraphEditor& graph, const Node& root, const Norm& norm) {
  const std::optional<Match> found = match(graph, norm.formula, root);
  if (!found) return false;
  const Node& main = found->last("ReduceMean");
  const int axes = trailing_axes(graph, main);
  for (const Node* node : found->nodes) {
    if (node->is("ReduceMean") && (axes == 0 || trailing_axes(graph, *node) != axes)) {
      return graph.decline(*node, "the means are not all over the same last axes, with keepdims");
    }
  }
  if (!gives_float32(graph, root)) return graph.decline(main, "its type is not float32");
  if (!may_change_rounding(graph, main, root.outputs[0])) return false;

  const double epsilon = to_doubles(*graph.constant(found->variables[kEpsilon]))[0];
  Fusion fusion{
      .kind = norm.kind, .nodes = found->nodes, .main = &main, .first_input = found->variables[kX]};
  fusion.attributes = {{"axis", int64_t{-axes}}, {"epsilon", static_cast<float>(epsilon)}};
  fusion.roles.emplace_back("scale", take_parameter(graph, fusion.nodes, "Mul", axes));
  fusion.roles.emplace_back("bias", take_parameter(graph, fusion.nodes, "Add", axes));
  fuse(graph, fusion);
  return true;
}

}  // namespace

int fuse_norms(GraphEditor& graph) {
  static const std::vector<Norm> kNorms = norms();
  return graph.rewrite_each([&](const Node& node) {
    if ((!node.is("Div") && !node.is("Mul")) || node.opset < kNumpyBroadcastingSince) return false;
    return std::ranges::any_of(kNorms,
                               [&](const Norm& norm) { return fuse_norm(graph, node, norm); });
  });
}

}  // namespace pellucid
