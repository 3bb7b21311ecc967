#pragma once

// What the kernels of this folder share. They call no other kernel, so that the folder can be
// compiled alone for a further instruction set.

#include "kernels/blocks/blocks.h"
#include "kernels/simd/halves.h"

namespace pellucid::kernels::PELLUCID_ISA {

inline constexpr int kPanelStrips = 2;

/// A unit is the depth whose products are summed as integers: 32, or 16 where blocks allow no more.
HWY_INLINE bool has_long_units(const BlockMatrix& b) { return b.block % 32 == 0; }

/// The activations of one row and unit. Rows are innermost.
template <int kDepth>
struct RoundedUnit {
  /// In steps of four, which meet the bytes of a lane once one field of each is masked out.
  int8_t levels[kDepth];
  float scale;
  /// Of the levels.
  float sum;
};
static_assert(sizeof(RoundedUnit<kLeastBlock>) == kRoundedBlockBytes);

/// One vector of columns.
class Strip {
 public:
  HWY_INLINE Strip(const BlockMatrix& b, int64_t column)
      : levels_(b.levels + column * b.words),
        scales_(part_of(b.scales, column)),
        zero_points_(b.zero_points.data == nullptr ? BlockTable{} : part_of(b.zero_points, column)),
        zero_point_(b.zero_point) {}

  HWY_INLINE Words word(int64_t index) const {
    return hn::LoadU(kWordTag, levels_ + index * kLanes);
  }
  HWY_INLINE Vector scales(int64_t block) const { return entry(scales_, block); }
  HWY_INLINE Vector zero_points(int64_t block) const {
    return HWY_LIKELY(zero_points_.data == nullptr) ? splat(zero_point_)
                                                    : entry(zero_points_, block);
  }

  /// Fetches what follows `kWords` words from `index` by about the latency of memory.
  template <int kWords>
  HWY_INLINE void prefetch(int64_t index) const {
    constexpr int kDistance = 2048;
    constexpr int kCacheLine = 64;
#pragma GCC unroll 8
    for (int done = 0; done < kWords * kLanes * 4; done += kCacheLine) {
      prefetch_ahead(levels_ + index * kLanes, kDistance + done);
    }
  }

 private:
  static HWY_INLINE BlockTable part_of(BlockTable table, int64_t column) {
    table.data =
        static_cast<const char*>(table.data) + column * table.stride * bytes_of(table.storage);
    return table;
  }
  static HWY_INLINE Vector entry(BlockTable table, int64_t block) {
    return load_stored(table.storage, table.data, block * kLanes);
  }

  const uint32_t* levels_;
  BlockTable scales_;
  BlockTable zero_points_;
  float zero_point_;
};

/// Adds bias and residual to `count` sums, and stores them in C from this row and column.
HWY_INLINE void store_sums(const BlockGemm& gemm, const Vector* sums, int64_t row, int64_t column,
                           int64_t count) {
  const int64_t offset = row * gemm.c.stride + column;
  for_each_vector(count, [&](auto lanes, int64_t i) {
    Vector y = sums[i / kLanes];
    if (gemm.bias != nullptr) y += lanes.load(gemm.bias + column + i);
    if (gemm.residual != nullptr) y += lanes.load(gemm.residual + offset + i);
    lanes.store(y, gemm.c.data + offset + i);
  });
}

void round_activations(Source a, int64_t rows, const BlockMatrix& b, void* rounded);
void multiply_rounded(const BlockGemm& gemm);
void multiply_float_row(const BlockGemm& gemm);
void expand_strips(const BlockMatrix& b, int64_t first_column, Block weights);

extern const BlockKernels kBlockKernels;

}  // namespace pellucid::kernels::PELLUCID_ISA
