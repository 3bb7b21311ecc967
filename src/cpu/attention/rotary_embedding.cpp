// RotaryEmbedding and its formula, in one pass and in the layout of their input.

#include "ops/nn/rotary_embedding.h"

#include <algorithm>

#include "cpu/attention/attention.h"
#include "cpu/lowering.h"
#include "kernels/attention/attention.h"
#include "ops/shapes/broadcast.h"

namespace pellucid::cpu {
namespace {

struct RotaryAction {
  const kernels::AttentionKernels& kernels;
  /// Both by_heads().
  Operand x;
  Operand y;
  Address cosines;
  Address sines;
  int64_t row_length;
  /// But for its tables.
  kernels::Rotation rotation;
  rotary::Positions positions;
  /// May be nowhere: then the tables have a row for each token.
  Address ids;

  void operator()(const Frame& frame) const {
    const int64_t tokens = x.shape[2];
    // Checked first, since a task must not throw.
    positions.check(frame.at<int64_t>(ids), x.shape[0], tokens);
    const auto turn = [&](int64_t begin, int64_t end, int) {
      kernels::Rotation how = rotation;
      for (int64_t i = begin; i < end; ++i) {
        const auto first_head = [&](const Operand& of) {
          return frame.at(of.address) + i / tokens * of.strides[0] + i % tokens * of.strides[2];
        };
        const int64_t row = positions.row(frame.at<int64_t>(ids), i / tokens, i % tokens);
        how.cosines = frame.at(cosines) + row * row_length;
        how.sines = frame.at(sines) + row * row_length;
        kernels.rotate(how, {first_head(x), x.strides[1]},
                       {first_head(y), y.strides[1], x.shape[1], x.shape[3]});
      }
    };
    frame.threads.for_ranges(x.shape[0] * tokens, ceil_div(kGrain, x.shape[1] * x.shape[3]), turn);
  }
};

/// The node's output, laid out like `x`, whose rows are dense.
Operand rotated_output(const Node& node, const Operand& x, const Target& target) {
  AxisOrder order = x.order();
  std::ranges::stable_partition(order, [&](int axis) { return axis + 1 < x.rank(); });
  return target.builder.output(node.outputs[0], order);
}

}  // namespace

bool lower_rotary_embedding(const Node& node, const Target& target) {
  const rotary::Roles roles(node);
  const rotary::Rotation how(node, target.builder.input_facts(node));
  const Operand x = input_with_dense_rows(node.inputs[0], target);
  RotaryAction action{.kernels = *target.kernels.attention,
                      .x = by_heads(x, how.heads),
                      .y = by_heads(rotated_output(node, x, target), how.heads),
                      .cosines = target.row_major_input(node.inputs[roles.cosines]).address,
                      .sines = target.row_major_input(node.inputs[roles.sines]).address,
                      .row_length = how.pairs,
                      .rotation = {.pairs = how.pairs, .interleaved = how.interleaved},
                      .positions = how.positions};
  if (node.has_input(roles.positions)) {
    action.ids = target.row_major_input(node.inputs[roles.positions]).address;
  }
  target.builder.emit(std::move(action));
  target.builder.name_kernel("rotary");
  return true;
}

bool lower_rotation(const Node& node, const Target& target) {
  const std::string_view cosines = input_in_role(node, "cosines");
  const std::string_view sines = input_in_role(node, "sines");
  const Shape shape = target.shape(node.inputs[0]);
  const Shape table = target.shape(cosines);
  if (shape.size() != 4 || target.shape(node.outputs[0]) != shape || target.shape(sines) != table ||
      table.empty() || table.back() != shape[3]) {
    return false;
  }
  // The heads, which share their angles, come before the tokens or after them.
  const Strides strides = broadcast_strides(table, shape);
  if (strides[1] != 0 && strides[2] != 0) return false;
  const std::vector<int> axes = strides[1] == 0 ? row_major(4) : std::vector{0, 2, 1, 3};
  const Operand x = input_with_dense_rows(node.inputs[0], target);
  const Operand y = rotated_output(node, x, target);
  target.builder.emit(RotaryAction{.kernels = *target.kernels.attention,
                                   .x = x.viewed(x.permuted(axes)),
                                   .y = y.viewed(y.permuted(axes)),
                                   .cosines = target.row_major_input(cosines).address,
                                   .sines = target.row_major_input(sines).address,
                                   .row_length = shape[3],
                                   .rotation = {.pairs = shape[3] / 2, .second = shape[3] / 2},
                                   .positions = {.batch_stride = strides[0] / shape[3],
                                                 .token_stride = strides[axes[2]] / shape[3]}});
  target.builder.name_kernel("rotary");
  return true;
}

}  // namespace pellucid::cpu
