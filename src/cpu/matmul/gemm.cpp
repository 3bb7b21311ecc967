#include "cpu/matmul/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/system/memory_budget.h"
#include "cpu/matmul/packing.h"
#include "cpu/packed/formats.h"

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
  const int64_t least = gemms.paired ? 3 * kRowUnit : 2 * kRowUnit;
  const int64_t rows = weights_stay ? least : std::max(least, cache / 2 / depth);
  Blocks blocks{.down = ceil_div(gemms.rows, std::min(rows, 10 * kRowUnit) + kRowUnit / 2)};
  if (threads == 1) return blocks;

  const int64_t work = gemms.rows * gemms.columns * depth;
  // A GEMM with few rows waits for its weights, which takes as long as this many rows would.
  const int64_t effort = work + 8 * gemms.columns * depth;
  const int64_t wanted =
      std::clamp<int64_t>(effort / kTaskWork, 1, ceil_div(kTasksPerThread * threads, members));
  if (gemms.paired) {
    // Each thread scales the rows that it multiplies, so they should be its own.
    const int64_t shares = std::min<int64_t>(round_up(blocks.down, threads), gemms.rows / kRowUnit);
    blocks.down = std::max(blocks.down, std::min(wanted, shares));
    blocks.across = std::min(ceil_div(wanted, blocks.down), panels.count());
  } else if (gemms.rows > gemms.columns) {
    // Each thread then reads only its part of the larger operand.
    blocks.down = std::max(blocks.down, std::min(wanted, ceil_div(gemms.rows, kRowUnit)));
    blocks.across = std::min(ceil_div(wanted, blocks.down), panels.count());
  } else {
    blocks.across =
        std::min(round_up(ceil_div(wanted, blocks.down), wanted > 1 ? threads : 1), panels.count());
  }
  // With few columns and many threads, blocks of a single tile are better than idle cores.
  const int64_t busy = std::min<int64_t>(wanted, ceil_div(threads, members));
  if (!gemms.paired && blocks.down * blocks.across < busy) {
    blocks.down = std::min(ceil_div(busy, blocks.across), ceil_div(gemms.rows, kTileRows));
  }
  return blocks;
}

int64_t tile_rows_of(const GemmBatch& gemms) {
  return gemms.paired ? gemms.paired->tile_rows() : kTileRows;
}

struct GemmAction {
  const kernels::Kernels& kernels;
  GemmBatch gemms;
  Panels panels;
  Blocks blocks;

  int64_t first_row(int64_t block) const {
    return block_start(gemms.rows, blocks.down, block, tile_rows_of(gemms));
  }
  int64_t first_column(int64_t block) const {
    return panels.start(panels.count() * block / blocks.across);
  }

  /// `prepared` tells which rows this thread has rounded or scaled last.
  void run_block(const Frame& frame, int64_t index, int64_t down, int64_t across, int thread_id,
                 int64_t& prepared) const {
    const GemmBatch::Member& member = gemms.members[index];
    const int64_t row = first_row(down);
    const int64_t column = first_column(across);
    const kernels::Gemm gemm = gemms.block_of(frame, member, row, first_row(down + 1) - row, column,
                                              first_column(across + 1) - column);
    const int64_t rows = index * blocks.down + down;
    const bool is_new = std::exchange(prepared, rows) != rows;
    if (gemms.fast) {
      const int64_t matrix = gemms.fast->matrix_at(member.b);
      if (is_new) gemms.fast->round(frame, gemm, matrix, thread_id);
      gemms.fast->multiply(frame, gemm, matrix, column, thread_id);
    } else if (gemms.paired) {
      if (is_new) gemms.paired->scale(frame, gemm, member.b, thread_id);
      gemms.paired->multiply(frame, gemm, member.b, column, thread_id);
    } else {
      kernels.multiply(gemm);
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t members = std::ssize(gemms.members);
    const int64_t count = blocks.down * blocks.across;
    // Neighbouring tasks go to the same thread, so they should share what is larger, or rows that
    // must be prepared. Groups of channels share their rows' cache lines.
    const bool by_rows = gemms.rows > gemms.columns || gemms.fast || gemms.paired;
    const bool interleaved = gemms.c_stride > gemms.columns;
    std::array<int64_t, Threads::kMost> prepared;
    std::fill_n(prepared.begin(), frame.threads.count(), -1);
    frame.threads.for_each(members * count, [&](int64_t task, int thread_id) {
      const int64_t block = interleaved ? task / members : task % count;
      run_block(frame, interleaved ? task % members : task / count,
                by_rows ? block / blocks.across : block % blocks.down,
                by_rows ? block % blocks.across : block / blocks.down, thread_id,
                prepared[thread_id]);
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

void GemmBatch::pack_constant(const Weight& weight, const FloatPanels& format,
                              const Target& target) {
  b_form = packed(weight, format, target);
  b = target.builder.embed(b_form);
  b_type = b_form.type();
}

void GemmBatch::pair_steps(int64_t rows_at_once, const Target& target) {
  // A rounding after the product would turn its last digits into whole steps.
  if (epilogue.function.kind == kernels::Unary::kRoundToStep) return;
  paired = PairedProduct::of(b_form, {rows_at_once, columns, depth_offsets}, target);
}

void GemmBatch::reserve(int64_t block_rows, const Target& target) {
  if (fast) fast->reserve(block_rows, target);
  if (paired) paired->reserve(block_rows, target);
}

int64_t GemmBatch::executed_flops() const {
  const int64_t flops = 2 * std::ssize(members) * rows * columns * std::ssize(depth_offsets);
  return paired ? flops / 4 * 3 : flops;
}

void GemmBatch::multiply(const kernels::Kernels& kernels, const Frame& frame,
                         const kernels::Gemm& gemm, int thread_id) const {
  if (fast) {
    fast->round(frame, gemm, 0, thread_id);
    fast->multiply(frame, gemm, 0, 0, thread_id);
  } else if (paired) {
    paired->scale(frame, gemm, 0, thread_id);
    paired->multiply(frame, gemm, 0, 0, thread_id);
  } else {
    kernels.multiply(gemm);
  }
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
  const int64_t tile_rows = tile_rows_of(gemms);
  gemms.reserve(
      std::min(gemms.rows, ceil_div(ceil_div(gemms.rows, tile_rows), blocks.down) * tile_rows),
      target);
  if (gemms.paired) target.builder.count_executed_flops(gemms.executed_flops());
  target.builder.emit(GemmAction{target.kernels, std::move(gemms), panels, blocks});
}

}  // namespace pellucid::cpu
