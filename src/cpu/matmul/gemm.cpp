#include "cpu/matmul/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/system/memory_budget.h"
#include "cpu/matmul/packing.h"
#include "cpu/packed/halves.h"

namespace pellucid::cpu {
namespace {

/// A multiple of the rows of every tile.
constexpr int64_t kRowUnit = 24;
/// Fewer multiply-adds than this are not worth a task of their own.
constexpr int64_t kTaskWork = 200'000;
/// With several tasks each, threads that are delayed can be relieved by the others.
constexpr int64_t kTasksPerThread = 6;

struct Blocks {
  int64_t down = 1;
  int64_t across = 1;
};

Blocks choose_blocks(const GemmBatch& gemms, const Panels& panels, int threads) {
  const int64_t depth = std::ssize(gemms.depth_offsets);
  const int64_t members = std::ssize(gemms.members);
  // Every panel passes over a block's rows of A, so they should stay in the second-level cache.
  // Every block reads all the weights, so unless those stay there too, blocks should be tall.
  const int64_t cache = l2_cache_floats() * (gemms.fast ? 2 : 1);
  const bool weights_stay = depth * gemms.columns <= cache / 4;
  const int64_t rows = weights_stay ? 2 * kRowUnit : std::max(2 * kRowUnit, cache / 2 / depth);
  Blocks blocks{.down = ceil_div(gemms.rows, std::min(rows, 10 * kRowUnit) + kRowUnit / 2)};
  if (threads == 1) return blocks;

  const int64_t work = gemms.rows * gemms.columns * depth;
  // A GEMM with few rows waits for its weights, which takes as long as this many rows would.
  const int64_t effort = work + 8 * gemms.columns * depth;
  const int64_t wanted =
      std::clamp<int64_t>(effort / kTaskWork, 1, ceil_div(kTasksPerThread * threads, members));
  if (gemms.rows > gemms.columns) {
    // Each thread then reads only its part of the larger operand.
    blocks.down = std::max(blocks.down, std::min(wanted, ceil_div(gemms.rows, kRowUnit)));
    blocks.across = std::min(ceil_div(wanted, blocks.down), panels.count());
  } else {
    blocks.across =
        std::min(round_up(ceil_div(wanted, blocks.down), wanted > 1 ? threads : 1), panels.count());
  }
  return blocks;
}

struct GemmAction {
  const kernels::Kernels& kernels;
  GemmBatch gemms;
  Panels panels;
  Blocks blocks;

  int64_t first_row(int64_t block) const { return block_start(gemms.rows, blocks.down, block); }
  int64_t first_column(int64_t block) const {
    return panels.start(panels.count() * block / blocks.across);
  }

  /// `rounded` tells which rows this thread has rounded last.
  void run_block(const Frame& frame, int64_t index, int64_t down, int64_t across, int thread_id,
                 int64_t& rounded) const {
    const GemmBatch::Member& member = gemms.members[index];
    const int64_t row = first_row(down);
    const int64_t column = first_column(across);
    const kernels::Gemm gemm = gemms.block_of(frame, member, row, first_row(down + 1) - row, column,
                                              first_column(across + 1) - column);
    if (!gemms.fast) return kernels.multiply(gemm);
    const int64_t matrix = gemms.fast->matrix_at(member.b);
    const int64_t rows = index * blocks.down + down;
    if (std::exchange(rounded, rows) != rows) gemms.fast->round(frame, gemm, matrix, thread_id);
    gemms.fast->multiply(frame, gemm, matrix, column, thread_id);
  }

  void operator()(const Frame& frame) const {
    const int64_t members = std::ssize(gemms.members);
    const int64_t count = blocks.down * blocks.across;
    // Neighbouring tasks go to the same thread, so they should share what is larger, or rows that
    // must be rounded. Groups of channels share their rows' cache lines.
    const bool by_rows = gemms.rows > gemms.columns || gemms.fast;
    const bool interleaved = gemms.c_stride > gemms.columns;
    std::array<int64_t, Threads::kMost> rounded;
    std::fill_n(rounded.begin(), frame.threads.count(), -1);
    frame.threads.for_each(members * count, [&](int64_t task, int thread_id) {
      const int64_t block = interleaved ? task / members : task % count;
      run_block(frame, interleaved ? task % members : task / count,
                by_rows ? block / blocks.across : block % blocks.down,
                by_rows ? block % blocks.across : block / blocks.down, thread_id,
                rounded[thread_id]);
    });
  }
};

}  // namespace

void GemmBatch::set_rows(const Layout& layout) {
  rows = layout.size();
  if (const auto evenly_spaced = layout.reshaped({rows})) {
    a_stride = evenly_spaced->strides[0];
  } else {
    row_offsets = offsets_of(layout);
  }
}

bool GemmBatch::round_constant(const Weight& weight, const Matrices& matrices,
                               const Target& target) {
  if (!weight) return false;
  fast = FastProduct::of_constant(weight,
                                  {.source = FloatPanels{matrices},
                                   .matrices = std::ssize(matrices.offsets),
                                   .columns = columns},
                                  {depth_offsets, columns, target.kernels}, target);
  return fast.has_value();
}

void GemmBatch::multiply(const kernels::Kernels& kernels, const Frame& frame,
                         const kernels::Gemm& gemm, int thread_id) const {
  if (!fast) return kernels.multiply(gemm);
  fast->round(frame, gemm, 0, thread_id);
  fast->multiply(frame, gemm, 0, 0, thread_id);
}

kernels::Gemm GemmBatch::block_of(const Frame& frame, const Member& member, int64_t row,
                                  int64_t height, int64_t column, int64_t width) const {
  const int64_t depth = std::ssize(depth_offsets);
  const int64_t c_offset = member.c + row * c_stride + column;
  const int64_t b_offset = (member.b + column * depth) * (b_type == ElementType::kFloat32 ? 4 : 2);
  return {.a = floats_at(frame, a, member.a + row * a_stride),
          .a_stride = a_stride,
          .row_offsets = row_offsets.empty() ? nullptr : &row_offsets[row],
          .depth_offsets = depth_offsets.data(),
          .depth = depth,
          .b = fast ? nullptr : frame.at<std::byte>(b) + b_offset,
          .b_storage = storage_of(b_type),
          .c = {floats_at(frame, c, c_offset), c_stride, height, width},
          .epilogue = epilogue.at(frame, c_offset, member.channel + column)};
}

Layout leading(const Layout& layout, int count) {
  return {{layout.shape.begin(), layout.shape.end() - count},
          {layout.strides.begin(), layout.strides.end() - count}};
}

std::vector<int64_t> offsets_of(const Layout& layout) {
  // Twice over, for the tables that are derived from it.
  count_table(layout.size(), 2 * sizeof(int64_t));
  std::vector<int64_t> offsets(layout.size());
  int64_t done = 1;
  for (int axis = layout.rank(); axis-- > 0; done *= layout.shape[axis]) {
    for (int64_t i = done; i < done * layout.shape[axis]; ++i) {
      offsets[i] = offsets[i - done] + layout.strides[axis];
    }
  }
  return offsets;
}

void emit_gemms(GemmBatch gemms, const Target& target) {
  const Panels panels(target.kernels, gemms.columns);
  const Blocks blocks = choose_blocks(gemms, panels, target.threads());
  if (gemms.fast) {
    gemms.fast->reserve(
        std::min(gemms.rows, ceil_div(ceil_div(gemms.rows, kTileRows), blocks.down) * kTileRows),
        target);
  }
  target.builder.emit(GemmAction{target.kernels, std::move(gemms), panels, blocks});
}

}  // namespace pellucid::cpu
