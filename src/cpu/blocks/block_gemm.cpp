#include "cpu/blocks/block_gemm.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace pellucid::cpu {
namespace {

/// Up to this many rows of floats, decoding the weights for each is faster than writing them out.
constexpr int64_t kMostStreamedRows = 2;
/// Writing out the weights takes as long as 3 rows do, so about 1% of the time of this many.
constexpr int64_t kMostExpandedRows = 256;

struct Tile {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

/// Cuts C into bands of rows, and each band into tiles of a multiple of `width`, all as even as can
/// be.
class Tiling {
 public:
  Tiling(const BlockProduct& product, int64_t most_rows, int64_t width, int threads)
      : rows_(product.rows),
        columns_(product.blocking.columns),
        width_(width),
        bands_(ceil_div(rows_, most_rows)) {
    // One row of this many weights takes a microsecond or two, which is worth another thread.
    constexpr int64_t kTaskWeights = 50'000;
    constexpr int64_t kMostTasksPerThread = 4;
    if (threads == 1) return;
    const int64_t worthwhile =
        ceil_div(rows_, 4) * (columns_ * product.blocking.depth) / kTaskWeights;
    const int64_t tasks = std::clamp<int64_t>(worthwhile, 1, kMostTasksPerThread * threads);
    across_ = ceil_div(tasks, bands_);
    if (tasks >= threads) across_ = round_up(across_, threads / std::gcd<int64_t>(threads, bands_));
    across_ = std::min(across_, ceil_div(columns_, width_));
  }

  int64_t bands() const { return bands_; }
  int64_t first_row(int64_t band) const {
    constexpr int64_t kUnit = kernels::kRoundedTileRows;
    return bands_ == rows_ ? band : std::min(rows_, ceil_div(rows_, kUnit) * band / bands_ * kUnit);
  }
  int64_t size() const { return bands_ * across_; }

  Tile operator[](int64_t task) const {
    const int64_t row = first_row(task / across_);
    const int64_t column = first_column(task % across_);
    return {row, first_row(task / across_ + 1) - row, column,
            first_column(task % across_ + 1) - column};
  }

 private:
  int64_t first_column(int64_t part) const {
    return std::min(columns_, ceil_div(columns_, width_) * part / across_ * width_);
  }

  int64_t rows_;
  int64_t columns_;
  int64_t width_;
  int64_t bands_;
  int64_t across_ = 1;
};

kernels::Block block_of(const BlockProduct& product, const Frame& frame, const Tile& tile) {
  const int64_t stride = product.blocking.columns;
  return {frame.at(product.c) + tile.row * stride + tile.column, stride, tile.rows, tile.columns};
}

kernels::Epilogue epilogue_of(const BlockProduct& product, const Frame& frame, const Tile& tile) {
  return product.epilogue.at(frame, tile.row * product.blocking.columns + tile.column, tile.column);
}

/// Calls a block kernel on parts of a tile, and activates each while it is in the cache.
void run_tile(const kernels::Kernels& kernels, void (*multiply)(const kernels::BlockGemm&),
              const BlockProduct& product, const Frame& frame, const void* a, const Tile& tile) {
  const kernels::BlockMatrix b = product.b.at(frame);
  const int64_t step = round_up(kGrain / tile.rows, kernels::kMostPanelColumns);
  for (int64_t done = 0; done < tile.columns; done += step) {
    const Tile part{tile.row, tile.rows, tile.column + done, std::min(step, tile.columns - done)};
    const kernels::Block c = block_of(product, frame, part);
    const kernels::Epilogue epilogue = epilogue_of(product, frame, part);
    multiply({a, &b, part.column, c, epilogue.bias, epilogue.residual});
    if (epilogue.function.kind != kernels::Unary::kIdentity) {
      kernels.unary(epilogue.function, {c.data, c.stride}, c);
    }
    if (epilogue.slopes != nullptr) {
      kernels.binary(kernels::Binary::kPRelu, {c.data, c.stride}, {epilogue.slopes}, c);
    }
  }
}

void emit_streamed_rows(const BlockProduct& product, const Target& target) {
  const Tiling tiles(product, 1, target.kernels.blocks->tile_columns, target.threads());
  target.builder.emit([&kernels = target.kernels, product, tiles](const Frame& frame) {
    frame.threads.for_each(tiles.size(), [&](int64_t task, int) {
      const Tile tile = tiles[task];
      const float* a = frame.at(product.a) + tile.row * product.blocking.depth;
      run_tile(kernels, kernels.blocks->multiply_row, product, frame, a, tile);
    });
  });
}

/// Each thread writes out one panel of weights after the other, for the float GEMM.
void emit_expanded_panels(const BlockProduct& product, const Target& target) {
  const int64_t depth = product.blocking.depth;
  const int64_t width = target.kernels.panel_columns;
  // Every panel passes over a band's rows of A, so they should stay in the second-level cache.
  const int64_t most_rows =
      std::clamp(l2_cache_floats() / 2 / depth, kMostExpandedRows / 2, kMostExpandedRows);
  const Tiling tiles(product, most_rows, width, target.threads());
  const int64_t panel_size = round_up(depth, kernels::kLeastBlock) * width;
  std::vector<int64_t> offsets(depth);
  std::iota(offsets.begin(), offsets.end(), 0);
  target.builder.emit([&kernels = target.kernels, product, tiles, depth, width, panel_size,
                       panels = target.builder.scratch({target.threads(), panel_size}).address,
                       offsets = std::move(offsets)](const Frame& frame) {
    const kernels::BlockMatrix b = product.b.at(frame);
    frame.threads.for_each(tiles.size(), [&](int64_t task, int thread_id) {
      const Tile tile = tiles[task];
      float* panel = frame.at(panels) + thread_id * panel_size;
      for (int64_t done = 0; done < tile.columns; done += width) {
        const Tile part{tile.row, tile.rows, tile.column + done,
                        std::min(width, tile.columns - done)};
        const int64_t padded = round_up(part.columns, kernels.lanes);
        kernels.blocks->expand(b, part.column, {panel, padded, depth, padded});
        kernels.multiply({.a = frame.at(product.a) + part.row * depth,
                          .a_stride = depth,
                          .depth_offsets = offsets.data(),
                          .depth = depth,
                          .b = panel,
                          .c = block_of(product, frame, part),
                          .epilogue = epilogue_of(product, frame, part)});
      }
    });
  });
}

}  // namespace

void emit_rounded_product(const BlockProduct& product, const Target& target) {
  const int64_t depth = product.blocking.depth;
  const Tiling tiles(product, kernels::kMostRoundedRows, target.kernels.blocks->tile_columns,
                     target.threads());
  const int64_t row_bytes =
      2 * ceil_div(depth, 2 * kernels::kLeastBlock) * kernels::kRoundedBlockBytes;
  const Operand rounded = target.builder.scratch({product.rows, row_bytes}, ElementType::kUint8);
  target.builder.emit([&kernels = target.kernels, product, tiles, depth, row_bytes,
                       rounded = rounded.address](const Frame& frame) {
    const auto rounded_from = [&](int64_t row) {
      return frame.at<uint8_t>(rounded) + row * row_bytes;
    };
    frame.threads.for_each(tiles.bands(), [&](int64_t band, int) {
      const int64_t row = tiles.first_row(band);
      kernels.blocks->round({frame.at(product.a) + row * depth, depth},
                            tiles.first_row(band + 1) - row, product.b.at(frame),
                            rounded_from(row));
    });
    frame.threads.for_each(tiles.size(), [&](int64_t task, int) {
      const Tile tile = tiles[task];
      run_tile(kernels, kernels.blocks->multiply_rounded, product, frame, rounded_from(tile.row),
               tile);
    });
  });
}

void emit_float_product(const BlockProduct& product, const Target& target) {
  (product.rows <= kMostStreamedRows ? emit_streamed_rows : emit_expanded_panels)(product, target);
}

}  // namespace pellucid::cpu
