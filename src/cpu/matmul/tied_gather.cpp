// An embedding whose table is also the head of the model. Its rows are the columns of that GEMM's
// panels, so the table is held once.

#include <algorithm>
#include <array>

#include "cpu/packed/formats.h"
#include "ops/tensor/indexed_blocks.h"

namespace pellucid::cpu {
namespace {

struct TiedGatherAction {
  const kernels::Kernels& kernels;
  Panels panels;
  int64_t depth;
  ElementType stored;
  Address table;
  Operand indices;
  Operand output;

  /// Copies `count` elements of a column, from depth `first`.
  template <typename T>
  void copy(const Frame& frame, int64_t column, int64_t first, int64_t count, T* to) const {
    const int64_t panel = std::min(column / kernels.panel_columns, panels.count() - 1);
    const int64_t start = panels.start(panel);
    const int64_t width = round_up(panels.start(panel + 1) - start, kernels.lanes);
    const T* from = frame.at<T>(table) + start * depth + first * width + column - start;
    for (int64_t k = 0; k < count; ++k) to[k] = from[k * width];
  }

  void gather(const Frame& frame, int64_t column, int64_t offset) const {
    if (stored == ElementType::kFloat32) {
      return copy(frame, column, 0, depth, frame.at(output.address) + offset);
    }
    if (stored == output.type) {
      return copy(frame, column, 0, depth, frame.at<uint16_t>(output.address) + offset);
    }
    std::array<uint16_t, 256> halves{};
    for (int64_t k = 0; k < depth; k += std::ssize(halves)) {
      const int64_t count = std::min(std::ssize(halves), depth - k);
      copy(frame, column, k, count, halves.data());
      kernels.widen(storage_of(stored), halves.data(), count,
                    frame.at(output.address) + offset + k);
    }
  }

  void operator()(const Frame& frame) const {
    for (int64_t i = 0, count = indices.size(); i < count; ++i) {
      const int64_t column =
          checked_position(index_at(frame, indices, i), panels.start(panels.count()));
      gather(frame, column, i * depth);
    }
  }
};

}  // namespace

bool lower_tied_gather(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Node& gather = node.body.back();
  const Weight& table = builder.weight(node.body.front().inputs[0]);
  if (!table) return false;
  const bool is_transposed = node.body.size() > 1;
  const int64_t rows = table.shape()[is_transposed ? 1 : 0];
  const int64_t depth = table.size() / rows;
  const Matrices matrices{.offsets = {0},
                          .columns = rows,
                          .column_stride = is_transposed ? 1 : depth,
                          .run = depth,
                          .run_stride = is_transposed ? rows : 1};
  const Weight form = packed(table, FloatPanels{matrices, true}, target);
  const Operand indices = target.row_major_input(gather.inputs[1]);
  builder.emit(TiedGatherAction{target.kernels, Panels(target.kernels, rows), depth, form.type(),
                                builder.embed(form), indices,
                                builder.output(node.outputs[0], row_major(indices.rank() + 1))});
  builder.name_kernel("gather_tied");
  return true;
}

}  // namespace pellucid::cpu
