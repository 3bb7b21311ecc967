// ScatterElements and ScatterND. Updates of one place must come in order, so threads share only the
// copy of the data and the columns of long blocks.

#include <array>

#include "cpu/indexing/indexing.h"
#include "cpu/indexing/indices.h"
#include "ops/schema/arguments.h"
#include "ops/shapes/rules.h"

namespace pellucid::cpu {
namespace {

/// Null if there is none for the node.
BlockLoop updating_loop_of(const Node& node, const Target& target) {
  if (!is_indexable(node, target)) return nullptr;
  const int choice = choice_of(node, "reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (choice > static_cast<int>(Update::kSmallest)) return nullptr;
  return block_updating_loop(static_cast<Update>(choice), target.builder.fact(node.inputs[0]).type);
}

struct ScatterOperands {
  Operand indices;
  Operand updates;
  Operand output;
};

/// All are row-major. The output starts as the data, in its place if nothing else reads that.
ScatterOperands plan_scatter(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand data = target.row_major_input(node.inputs[0]);
  ScatterOperands operands{target.row_major_input(node.inputs[1]),
                           target.row_major_input(node.inputs[2]),
                           builder.output(node.outputs[0], row_major(data.rank()))};
  if (operands.indices.address.buffer != data.address.buffer &&
      operands.updates.address.buffer != data.address.buffer) {
    builder.allow_in_place(operands.output, data);
  }
  builder.emit([from = data.address, to = operands.output.address,
                copy = builder.backend().copy(data, operands.output)](const Frame& frame) {
    if (frame.at<void>(from) != frame.at<void>(to)) copy(frame);
  });
  builder.name_kernel("scatter");
  return operands;
}

}  // namespace

bool lower_scatter_elements(const Node& node, const Target& target) {
  const BlockLoop update = updating_loop_of(node, target);
  if (update == nullptr) return false;
  const ScatterOperands operands = plan_scatter(node, target);
  const Operand& output = operands.output;
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), output.rank());
  target.builder.emit([update, indices = Indices{operands.indices, indexed_axes(output, axis, 1)},
                       nest = element_nest(operands.indices, output, axis),
                       find_offsets = offset_loop(operands.indices.type),
                       updates = operands.updates.address, to = output.address,
                       width = bits_of(output.type) / 8](const Frame& frame) {
    bool is_in_range = true;
    std::array<int64_t, kOffsetsAtOnce> offsets;
    nest.for_each_piece(Threads(1), [&](const LoopNest::Piece& piece, int) {
      const int64_t first = nest.offset(0, piece);
      std::byte* y = frame.at<std::byte>(to) + nest.offset(1, piece) * width;
      for (int64_t row = 0; is_in_range && row < piece.rows; ++row) {
        const int64_t at = first + row * piece.columns;
        is_in_range = find_offsets(indices.tuple(frame, at), indices.axes, nest.column_stride(1),
                                   piece.columns, offsets.data());
        if (!is_in_range) return;
        update(frame.at<std::byte>(updates) + at * width, std::span(offsets).first(piece.columns),
               1, y + row * nest.row_stride(1) * width);
      }
    });
    if (!is_in_range) indices.require_in_range(frame);
  });
  return true;
}

bool lower_scatter_nd(const Node& node, const Target& target) {
  const BlockLoop update = updating_loop_of(node, target);
  if (update == nullptr) return false;
  const ScatterOperands operands = plan_scatter(node, target);
  const Operand& output = operands.output;
  const Indices indices{operands.indices, indexed_axes(output, 0, operands.indices.shape.back())};
  target.builder.emit([update, indices, tuples = indices.tuples(),
                       length = operands.updates.size() / indices.tuples(),
                       find_offsets = offset_loop(operands.indices.type),
                       updates = operands.updates.address, to = output.address,
                       width = bits_of(output.type) / 8](const Frame& frame) {
    std::array<int64_t, kOffsetsAtOnce> offsets;
    for (int64_t first = 0; first < tuples; first += kOffsetsAtOnce) {
      const int64_t count = std::min(kOffsetsAtOnce, tuples - first);
      if (!find_offsets(indices.tuple(frame, first), indices.axes, 0, count, offsets.data())) {
        return indices.require_in_range(frame);
      }
      const std::byte* from = frame.at<std::byte>(updates) + first * length * width;
      constexpr int64_t kLeastColumns = 256;
      const int64_t grain = std::max(kLeastColumns, ceil_div(kGrain, count));
      frame.threads.for_ranges(length, grain, [&](int64_t begin, int64_t end, int) {
        std::byte* y = frame.at<std::byte>(to) + begin * width;
        if (end - begin == length) return update(from, std::span(offsets).first(count), length, y);
        for (int64_t i = 0; i < count; ++i) {
          update(from + (i * length + begin) * width, {&offsets[i], 1}, end - begin, y);
        }
      });
    }
  });
  return true;
}

}  // namespace pellucid::cpu
