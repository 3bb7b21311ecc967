#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"
#include "passes/rewrite/pattern.h"

namespace pellucid {
namespace {

/// The query, the key and their product each have a factor and a divisor, from kScales on.
enum Variable { kQuery, kKey, kValue, kBias, kCondition, kFiller, kMask, kScales };
constexpr size_t kScaledTerms = 3;

size_t factor_of(size_t term) { return kScales + 2 * term; }
size_t divisor_of(size_t term) { return factor_of(term) + 1; }

Pattern attention() {
  const auto matmul = [](const Pattern& a, const Pattern& b) {
    return Pattern::call("MatMul", {a, b});
  };
  const auto softmax = [](const Pattern& a) { return Pattern::call("Softmax", {a}); };
  const auto reshape = [](const Pattern& a) { return Pattern::call("Reshape", {a}); };
  const auto nan_to_zero = [](const Pattern& a) {
    return Pattern::call("Where", {Pattern::call("IsNaN", {a}), 0, a});
  };
  const auto scaled = [](const Pattern& a, size_t term) {
    return (a * Pattern::scalar(factor_of(term))) | (a / Pattern::scalar(divisor_of(term))) | a;
  };
  const Pattern query = Pattern::variable(kQuery);
  const Pattern key = Pattern::variable(kKey);
  const Pattern value = Pattern::variable(kValue);
  const Pattern condition = Pattern::variable(kCondition);
  const Pattern filler = Pattern::scalar(kFiller);
  const Pattern mask = Pattern::variable(kMask);

  const Pattern scores = scaled(matmul(scaled(query, 0), scaled(key, 1)), 2);
  const Pattern biased = (scores + Pattern::variable(kBias)) | scores;
  const Pattern filled = Pattern::call("Where", {condition, filler, biased}) |
                         Pattern::call("Where", {condition, biased, filler}) | biased;
  // Models that keep batch and heads in one axis split it for the mask.
  const Pattern weights = softmax((filled + mask) | reshape(reshape(filled) + mask) | filled);
  return matmul(nan_to_zero(weights) | weights, value);
}

float scale_of(const GraphEditor& graph, const Match& found) {
  const auto number = [&](size_t variable) {
    const std::string& name = found.variables[variable];
    return name.empty() ? 1 : to_doubles(*graph.constant(name))[0];
  };
  double scale = 1;
  for (size_t term = 0; term < kScaledTerms; ++term) {
    scale *= number(factor_of(term)) / number(divisor_of(term));
  }
  return static_cast<float>(scale);
}

/// Why the formula is not attention all the same; empty when it is.
std::string_view obstacle_in(const GraphEditor& graph, const Match& found, float scale) {
  const Node& softmax = found.last("Softmax");
  if (!gives_float32(graph, softmax)) return "its type is not float32";
  for (const Variable matrix : {kQuery, kKey, kValue}) {
    if (graph.least_rank(found.variables[matrix]) < 2) {
      return "the query, key and value are not all known to be matrices";
    }
  }
  const int rank = graph.least_rank(softmax.inputs[0]);
  if (rank == 0) return "the rank of the mask is not known";
  if (softmax_axes(softmax, rank).begin != rank - 1) return "it is not over the last axis alone";
  if (!std::isnormal(scale) || scale < 0) return "the scale is not a positive number";
  const auto is_product = [](const Node* node) { return node->is("MatMul"); };
  const Dims& scores =
      *graph.fact((*std::ranges::find_if(found.nodes, is_product))->outputs[0]).dims;
  const auto may_be_equal = [](Dim a, Dim b) { return !a.differs_from(b); };
  if (!std::ranges::equal(scores, *graph.fact(softmax.inputs[0]).dims, may_be_equal)) {
    return "the mask or the scale enlarges the scores";
  }
  return "";
}

/// Adds the attributes of the Where that PyTorch writes for masked_fill().
void describe_filling(const GraphEditor& graph, const Match& found, Attributes& attributes) {
  const std::string& filler = found.variables[kFiller];
  if (filler.empty()) return;
  const Node* where =
      *std::ranges::find_if(found.nodes, [](const Node* node) { return node->is("Where"); });
  attributes.set("filler", graph.constant(filler)->values<float>()[0]);
  attributes.set("fills_where", int64_t{where->inputs[1] == filler});
}

bool fuse_at(GraphEditor& graph, const Node& root) {
  static const Pattern kFormula = attention();
  if (!root.is("MatMul") || root.opset < kNumpyBroadcastingSince || !graph.is_checked(root))
    return false;
  const std::optional<Match> found = match(graph, kFormula, root);
  if (!found) return false;
  const Node& softmax = found->last("Softmax");
  const float scale = scale_of(graph, *found);
  const std::string_view obstacle = obstacle_in(graph, *found, scale);
  if (!obstacle.empty()) return graph.decline(softmax, std::string(obstacle));
  if (!may_change_rounding(graph, softmax, root.outputs[0])) return false;

  const auto& names = found->variables;
  const bool zeroes_nan = root.inputs[0] != softmax.outputs[0];
  Attributes attributes{{"scale", scale}, {"zeroes_nan", int64_t{zeroes_nan}}};
  describe_filling(graph, *found, attributes);
  fuse(graph, {.kind = fused::kAttention,
               .nodes = found->nodes,
               .main = &root,  // The products take most of its time.
               .first_input = names[kQuery],
               .attributes = std::move(attributes),
               .roles = {{"query", names[kQuery]},
                         {"key", names[kKey]},
                         {"value", names[kValue]},
                         {"bias", names[kBias]},
                         {"condition", names[kCondition]},
                         {"mask", names[kMask]}}});
  return true;
}

}  // namespace

int fuse_attention(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return fuse_at(graph, node); });
}

}  // namespace pellucid
