#pragma once

// What the kernels for weights of 2, 4 and 8 bits take. Like kernels.h, this header must define no
// function.

#include <cstdint>

#include "kernels/kernels.h"

namespace pellucid::kernels {

/// One number for each block of each column. For each strip it has `stride` vectors, the first of
/// them for the blocks.
struct BlockTable {
  const void* data = nullptr;
  Storage storage = Storage::kFloat32;
  int64_t stride = 0;
};

/// The right-hand side of a GEMM, whose weights are (level - zero point) * scale. It is cut into
/// strips of BlockKernels::lanes columns, and filled up to whole panels.
struct BlockMatrix {
  /// For each strip, `words` vectors. A lane holds the next 32 / bits unsigned levels of its
  /// column, the first in its lowest bits.
  const uint32_t* levels = nullptr;
  /// Enough for a multiple of 32 levels.
  int64_t words = 0;
  int bits = 4;
  int64_t depth = 0;
  /// A multiple of kLeastBlock.
  int64_t block = 0;
  BlockTable scales;
  /// Where this is empty, every block has `zero_point`.
  BlockTable zero_points;
  float zero_point = 0;
};

inline constexpr int64_t kLeastBlock = 16;
/// What so many rounded activations take at most, with their scale and sum.
inline constexpr int64_t kRoundedBlockBytes = kLeastBlock + 2 * sizeof(float);
/// The rows of a tile, whose integer sums take half of 16 registers.
inline constexpr int kRoundedTileRows = 4;
/// Unpacking the levels takes about 1% of the time of this many, and their activations stay in the
/// second-level cache.
inline constexpr int64_t kMostRoundedRows = 64;

/// C = A B + bias + residual, for some columns of B.
struct BlockGemm {
  /// Floats, or what BlockKernels::round() wrote for just the rows of C.
  const void* a = nullptr;
  const BlockMatrix* b = nullptr;
  /// The column of B that is the first of C. It starts a panel.
  int64_t first_column = 0;
  Block c;
  /// As in an Epilogue.
  const float* bias = nullptr;
  const float* residual = nullptr;
};

struct BlockKernels {
  int64_t lanes;
  /// Whole strips.
  int64_t panel_columns;
  /// Whole panels and cache lines. One row is fastest with a multiple of these.
  int64_t tile_columns;

  /// Rounds each block of at most kMostRoundedRows rows to int8, as MatMulNBits defines it.
  void (*round)(Source a, int64_t rows, const BlockMatrix& b, void* rounded);
  /// A row's result does not depend on the rows beside it.
  void (*multiply_rounded)(const BlockGemm& gemm);
  /// For one row of floats.
  void (*multiply_row)(const BlockGemm& gemm);
  /// Writes the weights of the columns from `first_column`, which starts a strip. `weights` needs
  /// room for whole strips, and for rows up to a multiple of kLeastBlock.
  void (*expand)(const BlockMatrix& b, int64_t first_column, Block weights);
};

}  // namespace pellucid::kernels
