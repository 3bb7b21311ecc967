#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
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

/// The node of type `op_type` that computes `name`, of rank 4, for nothing but `readers`; or null.
const Node* private_producer(const GraphEditor& graph, const std::string& name,
                             std::string_view op_type, const std::vector<const Node*>& readers) {
  const Node* node = graph.producer(name);
  const bool fits = node != nullptr && node->is(op_type) && graph.least_rank(name) == 4 &&
                    graph.is_used_only_by(name, readers);
  return fits ? node : nullptr;
}

/// How often a Gather repeats each head, if that is all it does, and otherwise 0.
int64_t repeats_of(const GraphEditor& graph, const Node* gather) {
  const Tensor* indices = gather != nullptr ? graph.constant(gather->inputs[1]) : nullptr;
  if (indices == nullptr || indices->rank() != 1 ||
      normalize_axis(attribute<int64_t>(*gather, "axis"), 4) != 1) {
    return 0;
  }
  const Dim heads = (*graph.fact(gather->inputs[0]).dims)[1];
  if (!heads.differs_from(0) || indices->size() % heads.number() != 0) return 0;
  const int64_t repeats = indices->size() / heads.number();
  const std::vector<int64_t> picked = to_integers(*indices);
  for (int64_t i = 0; i < std::ssize(picked); ++i) {
    if (picked[i] != i / repeats) return 0;
  }
  return repeats;
}

/// Takes in the nodes that repeat the heads of the key and the value, and transpose the former.
void take_repeated_heads(const GraphEditor& graph, Match& found, Attributes& attributes) {
  auto& names = found.variables;
  const Node* transpose = private_producer(graph, names[kKey], "Transpose", found.nodes);
  if (transpose == nullptr || transpose_permutation(*transpose, 4) != std::vector{0, 1, 3, 2}) {
    return;
  }
  const Node* keys = private_producer(graph, transpose->inputs[0], "Gather", {transpose});
  const Node* values = private_producer(graph, names[kValue], "Gather", found.nodes);
  const int64_t repeats = repeats_of(graph, keys);
  // Neither may have a second role, which would then be no input.
  if (repeats == 0 || repeats != repeats_of(graph, values) ||
      std::ranges::count(names, names[kKey]) + std::ranges::count(names, names[kValue]) != 2) {
    return;
  }
  found.nodes.insert(found.nodes.begin(), {keys, transpose, values});
  std::ranges::sort(found.nodes);  // They lie in one array, in graph order.
  names[kKey] = keys->inputs[0];
  names[kValue] = values->inputs[0];
  attributes.set("repeats", repeats);
}

bool fuse_at(GraphEditor& graph, const Node& root) {
  static const Pattern kFormula = attention();
  if (!root.is("MatMul") || root.opset < kNumpyBroadcastingSince || !graph.is_checked(root))
    return false;
  std::optional<Match> found = match(graph, kFormula, root);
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
  take_repeated_heads(graph, *found, attributes);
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
