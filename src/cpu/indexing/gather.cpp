// Gather, GatherElements and GatherND.

#include <array>
#include <atomic>

#include "cpu/indexing/indexing.h"
#include "cpu/indexing/indices.h"
#include "ops/schema/arguments.h"
#include "ops/tensor/movement.h"

namespace pellucid::cpu {
namespace {

/// Each of some groups takes `picks` blocks from its own part of the data.
struct BlockGather {
  Indices indices;
  int64_t groups = 1;
  int64_t picks = 1;
  int64_t length = 1;
  /// Whether all groups have the same indices.
  bool shares_indices = false;
};

void emit_block_gather(BlockGather gather, const Operand& data, const Node& node,
                       PlanBuilder& builder) {
  const ElementType index_type = gather.indices.operand.type;
  const bool picks_elements = gather.length == 1 && gather.indices.axes.size() == 1;
  const int64_t width = bits_of(data.type) / 8;
  const int64_t group_bytes = data.size() / gather.groups * width;
  const Address output =
      builder.output(node.outputs[0], row_major(builder.fact(node.outputs[0]).rank())).address;
  builder.emit([=, gather = std::move(gather), input = data.address,
                pick = pick_loop(data.type, index_type), find_offsets = offset_loop(index_type),
                read = block_reading_loop(data.type)](const Frame& frame) {
    const Indices& indices = gather.indices;
    std::atomic<bool> is_out_of_range = false;
    const auto gather_range = [&](int64_t begin, int64_t end, int) {
      std::array<int64_t, kOffsetsAtOnce> offsets;
      int64_t group = begin / gather.picks;
      int64_t first = begin % gather.picks;
      while (begin < end) {
        const int64_t count = std::min({end - begin, gather.picks - first, kOffsetsAtOnce});
        const void* tuples = indices.tuple(frame, gather.shares_indices ? first : begin);
        const std::byte* x = frame.at<std::byte>(input) + group * group_bytes;
        std::byte* y = frame.at<std::byte>(output) + begin * gather.length * width;
        if (picks_elements) {
          if (!pick(x, 0, indices.axes[0], tuples, count, y)) break;
        } else {
          if (!find_offsets(tuples, indices.axes, 0, count, offsets.data())) break;
          read(x, std::span(offsets).first(count), gather.length, y);
        }
        begin += count;
        first += count;
        if (first == gather.picks) {
          first = 0;
          ++group;
        }
      }
      if (begin < end) is_out_of_range = true;
    };
    frame.threads.for_ranges(gather.groups * gather.picks, ceil_div(kGrain, gather.length),
                             gather_range);
    if (is_out_of_range) indices.require_in_range(frame);
  });
  builder.name_kernel("gather");
}

}  // namespace

bool lower_gather(const Node& node, const Target& target) {
  if (!is_indexable(node, target)) return false;
  const Operand data = target.row_major_input(node.inputs[0]);
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), data.rank());
  const auto [outer, size, inner] = around_axis(data.shape, axis);
  const Indices indices{target.row_major_input(node.inputs[1]), {{size, inner}}};
  emit_block_gather({indices, outer, indices.tuples(), inner, true}, data, node, target.builder);
  return true;
}

bool lower_gather_nd(const Node& node, const Target& target) {
  if (!is_indexable(node, target)) return false;
  const Operand data = target.row_major_input(node.inputs[0]);
  const Operand tuples = target.row_major_input(node.inputs[1]);
  const auto batch_rank = static_cast<int>(attribute<int64_t>(node, "batch_dims"));
  const int64_t tuple_size = tuples.shape.back();
  const Indices indices{tuples, indexed_axes(data, batch_rank, tuple_size)};
  const int64_t batches = element_count(std::span(data.shape).first(batch_rank));
  const int64_t length = element_count(std::span(data.shape).subspan(batch_rank + tuple_size));
  emit_block_gather({indices, batches, indices.tuples() / batches, length}, data, node,
                    target.builder);
  return true;
}

bool lower_gather_elements(const Node& node, const Target& target) {
  if (!is_indexable(node, target)) return false;
  PlanBuilder& builder = target.builder;
  const Operand data = builder.input(node.inputs[0]);
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), data.rank());
  const Indices indices{target.row_major_input(node.inputs[1]), indexed_axes(data, axis, 1)};
  builder.emit([indices, nest = element_nest(indices.operand, data, axis), input = data.address,
                output = builder.output(node.outputs[0], row_major(data.rank())).address,
                width = bits_of(data.type) / 8,
                pick = pick_loop(data.type, indices.operand.type)](const Frame& frame) {
    std::atomic<bool> is_out_of_range = false;
    nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
      const int64_t first = nest.offset(0, piece);
      const std::byte* x = frame.at<std::byte>(input) + nest.offset(1, piece) * width;
      for (int64_t row = 0; row < piece.rows; ++row) {
        const int64_t at = first + row * piece.columns;
        if (!pick(x + row * nest.row_stride(1) * width, nest.column_stride(1), indices.axes[0],
                  indices.tuple(frame, at), piece.columns,
                  frame.at<std::byte>(output) + at * width)) {
          is_out_of_range = true;
        }
      }
    });
    if (is_out_of_range) indices.require_in_range(frame);
  });
  builder.name_kernel("gather");
  return true;
}

}  // namespace pellucid::cpu
