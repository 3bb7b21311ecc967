// MatMulBnb4. Its weights stay as the file has them, and each thread decodes one panel after the
// other, which then stays in its cache.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "cpu/lowering.h"
#include "ops/quantized/matmul_bnb4.h"

namespace pellucid::cpu {
namespace {

struct Bnb4Action {
  /// Up to this many rows, packing a panel takes longer than it saves.
  static constexpr int64_t kMostUnpackedRows = 3;

  const kernels::Kernels& kernels;
  Bnb4Matrix matrix;
  int64_t rows;
  std::vector<int64_t> depth_offsets;
  Address a;
  Address codes;
  Address absmax;
  /// For each thread, one panel's columns as decoded, and then as packed.
  Address panels;
  Address c;

  /// `begin` is even. One more weight than asked for may be written.
  void decode(const Frame& frame, int64_t begin, int64_t end, float* to) const {
    const uint8_t* byte = frame.at<uint8_t>(codes) + begin / 2;
    for (int64_t block = begin / matrix.block_size; begin < end; ++block) {
      const float scale = frame.at(absmax)[block];
      std::array<float, 16> scaled = *matrix.table;
      for (float& entry : scaled) entry *= scale;
      const int64_t stop = std::min(end, (block + 1) * matrix.block_size);
#pragma GCC unroll 4
      for (; begin < stop; begin += 2, ++byte, to += 2) {
        const unsigned pair = *byte;
        to[0] = scaled[pair >> 4];
        to[1] = scaled[pair & 15];
      }
    }
  }

  void run_panel(const Frame& frame, int64_t column, float* decoded) const {
    const int64_t depth = matrix.depth;
    const int64_t width = std::min(kernels.panel_columns, matrix.columns - column);
    decode(frame, column * depth, (column + width) * depth, decoded);
    if (rows <= kMostUnpackedRows) {
      for (int64_t row = 0; row < rows; ++row) {
        kernels.dot_rows({decoded, depth}, width, depth, frame.at(a) + row * depth, nullptr,
                         frame.at(c) + row * matrix.columns + column);
      }
      return;
    }
    float* panel = decoded + kernels.panel_columns * depth;
    kernels.pack_panel(decoded, 1, depth, depth, width, panel);
    kernels.multiply({.a = frame.at(a),
                      .a_stride = depth,
                      .depth_offsets = depth_offsets.data(),
                      .depth = depth,
                      .b = panel,
                      .c = {frame.at(c) + column, matrix.columns, rows, width}});
  }

  void operator()(const Frame& frame) const {
    const int64_t width = kernels.panel_columns;
    const int64_t size = width * matrix.depth;
    const auto body = [&](int64_t begin, int64_t end, int thread_id) {
      float* own = frame.at(panels) + thread_id * 2 * size;
      for (int64_t panel = begin; panel < end; ++panel) run_panel(frame, panel * width, own);
    };
    frame.threads.for_ranges(ceil_div(matrix.columns, width), ceil_div(kGrain, size), body);
  }
};

}  // namespace

bool lower_bnb4_matmul(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Bnb4Matrix matrix = Bnb4Matrix::of(node);
  if (!matrix.is_transposed) return false;
  const Operand a = target.row_major_input(node.inputs[Bnb4Matrix::kInput]);
  std::vector<int64_t> offsets(matrix.depth);
  std::iota(offsets.begin(), offsets.end(), 0);
  const Shape panels{target.threads(), 2, target.kernels.panel_columns, matrix.depth};
  builder.emit(
      Bnb4Action{.kernels = target.kernels,
                 .matrix = matrix,
                 .rows = a.size() / matrix.depth,
                 .depth_offsets = std::move(offsets),
                 .a = a.address,
                 .codes = target.row_major_input(node.inputs[Bnb4Matrix::kCodes]).address,
                 .absmax = target.row_major_input(node.inputs[Bnb4Matrix::kAbsmax]).address,
                 .panels = builder.scratch(panels).address,
                 .c = builder.output(node.outputs[0], row_major(a.rank())).address});
  builder.name_kernel("gemm_bnb4");
  return true;
}

}  // namespace pellucid::cpu
