// Tables, sums and products of int8, and Concat through tables. The kernels take plain runs of
// bytes, so what is broadcast or has gaps passes through a small buffer.

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/bytes/byte_terms.h"
#include "cpu/elementwise/loop_nest.h"
#include "cpu/movement/copy.h"

namespace pellucid::cpu {
namespace {

struct ByteBlock {
  uint8_t* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  bool is_one_run(const LoopNest::Piece& piece) const {
    return column_stride == 1 && (piece.rows == 1 || row_stride == piece.columns);
  }
};

void copy_block(const kernels::ByteKernels& kernels, const LoopNest::Piece& piece, ByteBlock from,
                ByteBlock to) {
  if (from.column_stride == 1 && to.column_stride == 1) {
    kernels.copy_rows(from.data, from.row_stride, piece.rows, piece.columns, 0, to.data,
                      to.row_stride);
    return;
  }
  for (int64_t row = 0; row < piece.rows; ++row) {
    const uint8_t* source = from.data + row * from.row_stride;
    uint8_t* target = to.data + row * to.row_stride;
    if (from.column_stride == 0 && to.column_stride == 1) {
      std::memset(target, *source, piece.columns);
    } else {
      kernels.copy_rows(source, from.column_stride, piece.columns, 1, 0, target, to.column_stride);
    }
  }
}

/// Transposes `x` first, if neighbours in `result` are apart in it.
Operand without_gaps(const Operand& x, const Operand& result, const Target& target) {
  const AxisOrder order = result.order();
  if (x.shape != result.shape || LoopNest(std::array<Layout, 1>{x}, order).column_stride(0) <= 1) {
    return x;
  }
  Operand copy = target.builder.scratch(x.shape, x.type).viewed(Layout::dense(x.shape, order));
  target.builder.emit_copy(x, copy);
  return copy;
}

/// Calls `kernel(frame, runs, count)` on the same elements of all operands. The last is the result.
template <size_t kCount, typename Kernel>
void emit_on_runs(const std::array<Operand, kCount>& operands, Kernel kernel,
                  const Target& target) {
  using Runs = std::array<uint8_t*, kCount>;
  const Operand& result = operands.back();
  const AxisOrder order = result.order();
  std::array<Layout, kCount> layouts;
  std::array<Address, kCount> addresses;
  for (size_t i = 0; i < kCount; ++i) {
    const Operand operand = i + 1 < kCount ? without_gaps(operands[i], result, target) : result;
    layouts[i] = operand.broadcast(result.shape);
    addresses[i] = operand.address;
  }
  if (std::ranges::all_of(layouts, [&](const Layout& each) { return each.is_dense(order); })) {
    target.builder.emit([=, size = result.size()](const Frame& frame) {
      frame.threads.for_ranges(
          ceil_div(size, LoopNest::kPieceSize), 2 * kGrain / LoopNest::kPieceSize,
          [&](int64_t begin, int64_t end, int) {
            const int64_t first = begin * LoopNest::kPieceSize;
            Runs runs;
            for (size_t i = 0; i < kCount; ++i) runs[i] = frame.at<uint8_t>(addresses[i]) + first;
            kernel(frame, runs, std::min(end * LoopNest::kPieceSize, size) - first);
          });
    });
    return;
  }
  target.builder.emit(
      [=, &kernels = *target.kernels.bytes, nest = LoopNest(layouts, order)](const Frame& frame) {
        nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
          alignas(64) uint8_t buffers[kCount][LoopNest::kPieceSize];
          Runs runs;
          ByteBlock block;
          for (size_t i = 0; i < kCount; ++i) {
            block = {frame.at<uint8_t>(addresses[i]) + nest.offset(i, piece), nest.row_stride(i),
                     nest.column_stride(i)};
            runs[i] = block.is_one_run(piece) ? block.data : buffers[i];
            if (runs[i] != block.data && i + 1 < kCount) {
              copy_block(kernels, piece, block, {runs[i], piece.columns});
            }
          }
          kernel(frame, runs, piece.rows * piece.columns);
          if (runs.back() != block.data)
            copy_block(kernels, piece, {runs.back(), piece.columns}, block);
        });
      });
}

void emit_look_up(const Node& table, const Operand& x, const Operand& y, const Target& target) {
  emit_on_runs<2>(
      {x, y},
      [look_up = target.kernels.bytes->look_up, entries = target.builder.embed(table_of(table))](
          const Frame& frame, const auto& runs, int64_t count) {
        look_up(frame.at<uint8_t>(entries), runs[0], count, runs[1]);
      },
      target);
}

}  // namespace

bool lower_table(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  if (target.shape(node.inputs[0]) != target.shape(node.outputs[0])) return false;
  const Operand x = builder.input(node.inputs[0]);
  const Operand y = builder.output(node.outputs[0], x.order());
  builder.allow_in_place(y, x);
  emit_look_up(node, x, y, target);
  builder.name_kernel("table");
  return true;
}

bool lower_quantized_binary(const Node& node, const Target& target) {
  const std::optional<ByteBinary> binary = byte_binary_of(node, target);
  if (!binary) return false;
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.outputs[0]);
  const Operand a = builder.input(binary->a);
  const Operand b = builder.input(binary->b);
  const Operand y =
      builder.output(node.outputs[0], (b.size() > a.size() ? b : a).broadcast(shape).order());
  if (a.address.buffer != b.address.buffer) {
    if (a.shape == shape) builder.allow_in_place(y, a);
    if (b.shape == shape) builder.allow_in_place(y, b);
  }
  const kernels::ByteKernels& kernels = *target.kernels.bytes;
  emit_on_runs<3>(
      {a, b, y},
      [kernel = binary->multiplies ? kernels.multiply : kernels.add, how = binary->arithmetic](
          const Frame&, const auto& runs, int64_t count) {
        kernel(how, runs[0], runs[1], count, runs[2]);
      },
      target);
  builder.name_kernel(binary->multiplies ? "multiply_integer" : "add_integer");
  return true;
}

bool lower_quantized_concat(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Node& concat = node.body.back();
  std::vector<const Node*> tables;
  for (const std::string& name : concat.inputs) {
    const Node* table = tables.emplace_back(producer_in(node.body, name));
    if (table != nullptr && target.shape(table->inputs[0]) != target.shape(name)) return false;
  }
  std::vector<Operand> parts;
  parts.reserve(tables.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    parts.push_back(builder.input(tables[i] != nullptr ? tables[i]->inputs[0] : concat.inputs[i]));
  }
  const std::vector<Operand> places = plan_concatenation(concat, parts, builder);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].size() == 0) continue;
    if (tables[i] != nullptr) {
      emit_look_up(*tables[i], parts[i], places[i], target);
    } else {
      builder.emit_copy(parts[i], places[i]);
    }
  }
  builder.name_kernel("concat_integer");
  return true;
}

}  // namespace pellucid::cpu
