#pragma once

// What the kernels of this folder share. They call no other kernel, so that the folder can be
// compiled alone for a further instruction set.

#include "kernels/blocks/blocks.h"
#include "kernels/simd/halves.h"
#include "kernels/simd/streams.h"

namespace pellucid::kernels::PELLUCID_ISA {

inline constexpr int kPanelStrips = 2;
inline constexpr int64_t kVectorBytes = kLanes * sizeof(uint32_t);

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

/// A vector for each of some strips.
template <int kCount>
struct Entries {
  Vector of[kCount];
};

/// Some strips, whose first columns are `apart`.
template <int kCount>
class Strips {
 public:
  HWY_INLINE Strips(const BlockMatrix& b, int64_t column, int64_t apart = kLanes)
      : levels_(b.levels + column * b.words),
        levels_apart_(apart * b.words),
        scales_(b.scales, column, apart),
        zero_points_(b.zero_points, column, apart),
        zero_point_(b.zero_point) {}

  HWY_INLINE Words word(int strip, int64_t index) const {
    return hn::LoadU(kWordTag, levels_ + strip * levels_apart_ + index * kLanes);
  }
  HWY_INLINE Entries<kCount> scales(int64_t block) const { return scales_.at(block); }
  HWY_INLINE Entries<kCount> zero_points(int64_t block) const {
    if (HWY_UNLIKELY(zero_points_.data != nullptr)) return zero_points_.at(block);
    Entries<kCount> entries;
#pragma GCC unroll 4
    for (Vector& entry : entries.of) entry = splat(zero_point_);
    return entries;
  }

  /// Asks for `kWords` words of each strip, and for a block's scales. Both may be of later strips.
  template <int kWords>
  HWY_INLINE void prefetch(int64_t index, int64_t block) const {
    constexpr int kLines = (kWords * kVectorBytes + kCacheLineBytes - 1) / kCacheLineBytes;
#pragma GCC unroll 32
    for (int i = 0; i < kCount * kLines; ++i) {
      prefetch_ahead(levels_ + i / kLines * levels_apart_,
                     index * kVectorBytes + i % kLines * kCacheLineBytes);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      prefetch_ahead(scales_.data + i * scales_.apart, block * kLanes * bytes_of(scales_.storage));
    }
  }

 private:
  struct Table {
    HWY_INLINE Table(const BlockTable& table, int64_t column, int64_t columns_apart)
        : data(static_cast<const char*>(table.data) +
               column * table.stride * bytes_of(table.storage)),
          apart(columns_apart * table.stride * bytes_of(table.storage)),
          storage(table.storage) {}

    HWY_INLINE Entries<kCount> at(int64_t block) const {
      if (storage == Storage::kBfloat16) return load<Storage::kBfloat16>(block);
      return storage == Storage::kFloat16 ? load<Storage::kFloat16>(block)
                                          : load<Storage::kFloat32>(block);
    }

    template <Storage kStorage>
    HWY_INLINE Entries<kCount> load(int64_t block) const {
      Entries<kCount> entries;
#pragma GCC unroll 4
      for (int i = 0; i < kCount; ++i)
        entries.of[i] = load_stored<kStorage>(data + i * apart, block * kLanes);
      return entries;
    }

    const char* data;
    /// In bytes.
    int64_t apart;
    Storage storage;
  };

  const uint32_t* levels_;
  int64_t levels_apart_;
  Table scales_;
  Table zero_points_;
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
