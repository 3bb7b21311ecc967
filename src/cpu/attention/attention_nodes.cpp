// Puts the fused attention formula and the Attention operator to the attention kernel.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "cpu/attention/attention.h"
#include "cpu/attention/cache_move.h"
#include "cpu/lowering.h"
#include "cpu/matmul/gemm.h"
#include "ops/nn/attention.h"

namespace pellucid::cpu {
namespace {

/// The query's order but for the last axis, so that merging the heads again needs no copy.
AxisOrder output_order(const Operand& query, const Shape& shape) {
  Shape like_output = shape;
  like_output.back() = query.shape.back();
  AxisOrder order = query.broadcast(like_output).order();
  std::ranges::stable_partition(order, [&](int axis) { return axis + 1 < std::ssize(shape); });
  return order;
}

/// 0 for a scalar.
int64_t last_size(std::string_view name, const Target& target) {
  const Shape shape = target.shape(name);
  return shape.empty() ? 0 : shape.back();
}

/// A mask with dense rows, broadcast to the shape of the scores.
Operand mask_input(std::string_view name, const Shape& scores, const Target& target) {
  const Operand mask = input_with_dense_rows(name, target);
  return mask.viewed(mask.broadcast(scores));
}

/// The shape of a fused node's `scores` where its mask is added, which two Reshapes may change.
/// Nothing unless they only regroup the heads.
std::optional<Shape> shape_when_masked(const Node& node, const Shape& scores,
                                       const Target& target) {
  std::optional<Shape> regrouped;
  for (const Node& part : node.body) {
    if (!part.is("Reshape")) continue;
    const Shape from = target.shape(part.inputs[0]);
    const Shape to = target.shape(part.outputs[0]);
    if (regrouped) return from == *regrouped && to == scores ? regrouped : std::nullopt;
    if (from != scores || to.size() < 2 || !std::equal(to.end() - 2, to.end(), from.end() - 2)) {
      return std::nullopt;
    }
    regrouped = to;
  }
  return scores;
}

/// The keys or the values by_heads(), after their past, and written to their present if wanted.
Operand plan_cache(const Node& node, size_t input, size_t past_input, size_t output,
                   const Target& target) {
  PlanBuilder& builder = target.builder;
  Operand recent =
      by_heads(builder.input(node.inputs[input]), node.attributes.integer("kv_num_heads", 0));
  const int64_t past = node.has_input(past_input) ? target.shape(node.inputs[past_input])[2] : 0;
  if (past == 0 && !node.has_output(output)) return recent;

  Shape shape = recent.shape;
  shape[2] += past;
  Operand present = node.has_output(output) ? builder.output(node.outputs[output], row_major(4))
                                            : builder.scratch(shape);
  if (past > 0) {
    const CacheMove move = plan_cache_move(node, past_input, present, 2, target);
    builder.emit([move](const Frame& frame) { move.keep_all(frame); });
  }
  builder.emit_copy(recent, tokens_of(present, past, recent.shape[2]));
  return present;
}

}  // namespace

bool lower_attention(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::array names{input_in_role(node, "query"), input_in_role(node, "key"),
                         input_in_role(node, "value")};
  const auto is_matrices = [&](std::string_view name) {
    return target.holds_floats(name) && builder.fact(name).rank() >= 2;
  };
  if (!std::ranges::all_of(names, is_matrices)) return false;
  const Shape shape = target.shape(node.outputs[0]);
  const int64_t repeats = node.attributes.integer("repeats", 0);
  const int64_t tokens = target.shape(names[1]).end()[repeats == 0 ? -1 : -2];
  const auto has_all_heads = [&](std::string_view name) {
    return shape.size() == 4 && target.shape(name)[1] * repeats == shape[1];
  };
  if (repeats != 0 && !(has_all_heads(names[1]) && has_all_heads(names[2]))) return false;
  Shape scores = shape;
  scores.back() = tokens;
  // A mask could also broadcast the scores to more rows or columns.
  if (shape.end()[-2] != target.shape(names[0]).end()[-2] ||
      target.shape(names[2]).end()[-2] != tokens) {
    return false;
  }
  for (const std::string_view role : {"bias", "condition", "mask"}) {
    const std::string_view name = input_in_role(node, role);
    if (!name.empty() && last_size(name, target) != tokens) return false;
  }
  const std::optional<Shape> masked = shape_when_masked(node, scores, target);
  if (!masked) return false;

  const auto stack = [&](std::string_view role, const Shape& extent) -> Stack {
    const std::string_view name = input_in_role(node, role);
    if (name.empty()) return {};
    return {mask_input(name, extent, target), Shape(extent.begin(), extent.end() - 2)};
  };
  Scoring scoring{.scale = node.attributes.real("scale", 1),
                  .bias = stack("bias", scores),
                  .condition = stack("condition", scores),
                  .fills_where = node.attributes.flag("fills_where"),
                  .filler = node.attributes.real("filler", 0),
                  .mask = stack("mask", *masked),
                  .zeroes_nan = node.attributes.flag("zeroes_nan"),
                  .may_be_fast = target.is_fast(node)};
  const Operand query = builder.input(names[0]);
  const Operand key = builder.input(names[1]);
  const Operand value = builder.input(names[2]);
  const Operand output = builder.output(node.outputs[0], output_order(query, shape));
  if (repeats == 0) {
    emit_attention(query, key, value, output, std::move(scoring), target);
  } else {
    const Layout all = query.broadcast({shape[0], shape[1], shape[2], query.shape.back()});
    emit_grouped_attention(query.viewed(all), key, value, output, std::move(scoring), target);
  }
  return true;
}

bool lower_attention_operator(const Node& node, const Target& target) {
  using namespace attention;
  PlanBuilder& builder = target.builder;
  if (node.has_output(kScores) || !target.holds_floats(node.inputs[kKey]) ||
      !target.holds_floats(node.inputs[kValue])) {
    return false;
  }
  const int64_t query_heads = node.attributes.integer("q_num_heads", 0);
  const Operand given_query = builder.input(node.inputs[kQuery]);
  const Operand query = by_heads(given_query, query_heads);
  Scoring scoring{.scale = static_cast<float>(scale(node, query.shape[3])),
                  .softcap = std::abs(attribute<float>(node, "softcap")),
                  .filler = -std::numeric_limits<float>::infinity(),
                  .zeroes_hidden = true,
                  .may_be_fast = target.is_fast(node)};
  if (!std::isnormal(scoring.scale) || scoring.scale < 0) return false;

  const int64_t past = node.has_input(kPastKey) ? target.shape(node.inputs[kPastKey])[2] : 0;
  int64_t tokens = past + target.shape(node.inputs[kKey]).end()[-2];
  const bool is_masked = node.has_input(kMask);
  const bool selects = is_masked && builder.fact(node.inputs[kMask]).type == ElementType::kBool;
  if (is_masked) {
    const int64_t covered = last_size(node.inputs[kMask], target);
    if (!selects && !target.holds_floats(node.inputs[kMask])) return false;
    if (covered == 0 || (covered != tokens && node.opset < kShortMasksSince)) return false;
    tokens = covered;
  }

  const Operand key = plan_cache(node, kKey, kPastKey, kPresentKey, target);
  const Operand value = plan_cache(node, kValue, kPastValue, kPresentValue, target);
  const int64_t batch = query.shape[0];
  const int64_t groups = key.shape[1];
  const Shape heads = leading(grouped(query, groups), 2).shape;
  if (is_masked) {
    const Shape scores{batch, query.shape[1], query.shape[2], tokens};
    Stack& role = selects ? scoring.condition : scoring.mask;
    role = {grouped(mask_input(node.inputs[kMask], scores, target), groups), heads};
  }
  if (node.has_input(kLengths)) {
    const Operand lengths = builder.input(node.inputs[kLengths]);
    scoring.lengths = {lengths.viewed({{batch, 1, 1, 1, 1}, {lengths.strides[0], 0, 0, 0, 0}}),
                       heads};
  }
  scoring.band = band_of(node, past, query.shape[2]);
  if (!scoring.band.ends_at_length)
    tokens = scoring.band.around(past + query.shape[2] - 1, tokens).end;

  const Shape shape = target.shape(node.outputs[kResult]);
  const Operand output = builder.output(
      node.outputs[kResult], shape.size() == 3 ? row_major(3) : output_order(given_query, shape));
  emit_grouped_attention(query, tokens_of(key, 0, tokens), tokens_of(value, 0, tokens),
                         by_heads(output, query_heads), std::move(scoring), target);
  return true;
}

}  // namespace pellucid::cpu
