#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "cpu/matmul/epilogue.h"
#include "cpu/matmul/fast_product.h"
#include "cpu/matmul/paired_product.h"

namespace pellucid::cpu {

/// GEMMs of one size: a batch of them, or the groups of a convolution.
struct GemmBatch {
  /// Where one GEMM's matrices start, and which of the epilogue's channels is its first.
  struct Member {
    int64_t a = 0;
    int64_t b = 0;
    int64_t c = 0;
    int64_t channel = 0;
  };

  std::vector<Member> members;
  int64_t rows = 0;
  int64_t columns = 0;

  // As in kernels::Gemm.
  Address a;
  int64_t a_stride = 0;
  std::vector<int64_t> row_offsets;
  std::vector<int64_t> depth_offsets;
  Address b;
  /// The form at `b`, if that is a constant's.
  Weight b_form;
  ElementType b_type = ElementType::kFloat32;
  Address c;
  int64_t c_stride = 0;
  PlannedEpilogue epilogue;
  /// If set, it has the right-hand sides in the place of `b`.
  std::optional<FastProduct> fast;
  std::optional<PairedProduct> paired;

  /// Takes the rows of A from the elements of `layout`, in row-major order.
  void set_rows(const Layout& layout);

  /// Sets `fast` where it gains, once the columns and the depth are known. False if the caller must
  /// pack `b` instead, as for no weight at all.
  bool round_constant(const Weight& weight, const Matrices& matrices, const Target& target);

  /// Sets `b` to the constant's form in `format`.
  void pack_constant(const Weight& weight, const FloatPanels& format, const Target& target);
  /// Sets `paired` where it gains, once all else is known. So many rows are multiplied at a time.
  void pair_steps(int64_t rows_at_once, const Target& target);
  /// Takes each thread's room for blocks of up to so many rows.
  void reserve(int64_t block_rows, const Target& target);
  /// Those that the multipliers execute.
  int64_t executed_flops() const;

  /// The kernel's arguments for a block of one member. Its first column must start a panel.
  kernels::Gemm block_of(const Frame& frame, const Member& member, int64_t row, int64_t height,
                         int64_t column, int64_t width) const;
  kernels::Gemm rows_of(const Frame& frame, int64_t row, int64_t height) const {
    return block_of(frame, members.front(), row, height, 0, columns);
  }
  /// Runs what rows_of() gave, in a thread's own room.
  void multiply(const kernels::Kernels& kernels, const Frame& frame, const kernels::Gemm& gemm,
                int thread_id) const;
};

/// The rows of a GEMM's usual tile.
inline constexpr int64_t kTileRows = 6;

/// The first row of one of `blocks` blocks of about the same number of whole tiles.
inline int64_t block_start(int64_t rows, int64_t blocks, int64_t block,
                           int64_t tile_rows = kTileRows) {
  return std::min(rows, ceil_div(rows, tile_rows) * block / blocks * tile_rows);
}

/// The axes before the last `count`.
Layout leading(const Layout& layout, int count);

/// The offset of each element of `layout`, in row-major order.
std::vector<int64_t> offsets_of(const Layout& layout);

/// Cuts the GEMMs into blocks that suit the cache and the threads. The depth is never cut, so
/// the results do not depend on either.
void emit_gemms(GemmBatch gemms, const Target& target);

}  // namespace pellucid::cpu
