// Levels times int8 activations. Columns lie in lanes, so no sum crosses lanes. The levels of a
// unit are unpacked to bytes once, and then all rows pass them, a tile at a time.

#include "kernels/blocks/byte_products.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// The weights of one unit of some strips, which are unpacked as they are read.
template <int kBits, int kDepth, int kCount>
struct PackedUnit {
  using Activations = RoundedUnit<kDepth>;
  static constexpr int kStrips = kCount;
  static constexpr int kSteps = kDepth / 4;
  static constexpr int kWords = kDepth * kBits / 32;
  /// Levels that are too large are split into low and high nibbles.
  static constexpr int kPlanes = kBits > kMostLevelBits ? 2 : 1;
  static constexpr int kFieldBits = kBits / kPlanes;

  /// A byte for each. `i` counts the planes of each step.
  HWY_INLINE Words levels(int strip, int i) const {
    constexpr int kFields = 8 / kFieldBits;
    constexpr uint32_t kEachByte = 0x01010101;
    const Words word = strips.word(strip, unit * kWords + i / kFields);
    if constexpr (kFieldBits == 8) return hn::Xor(word, splat_word(kByteBias * kEachByte));
    return hn::And(hn::ShiftRightSame(word, i % kFields * kFieldBits),
                   splat_word(((1U << kFieldBits) - 1) * kEachByte));
  }
  HWY_INLINE Entries<kStrips> scales() const { return strips.scales(block); }
  HWY_INLINE Entries<kStrips> zero_points() const {
    Entries<kStrips> entries = strips.zero_points(block);
    if constexpr (kFieldBits == 8 && kByteBias != 0) {
#pragma GCC unroll 4
      for (Vector& entry : entries.of) entry -= splat(kByteBias);
    }
    return entries;
  }

  const Strips<kStrips>& strips;
  int64_t unit;
  int64_t block;
};

/// The same, unpacked once.
template <typename Packed>
class UnpackedUnit {
 public:
  using Activations = typename Packed::Activations;
  static constexpr int kStrips = Packed::kStrips;
  static constexpr int kSteps = Packed::kSteps;
  static constexpr int kPlanes = Packed::kPlanes;

  HWY_INLINE explicit UnpackedUnit(const Packed& packed)
      : scales_(packed.scales()), zero_points_(packed.zero_points()) {
#pragma GCC unroll 32
    for (int i = 0; i < kStrips * kLevels; ++i)
      levels_[i] = packed.levels(i / kLevels, i % kLevels);
  }

  HWY_INLINE Words levels(int strip, int i) const { return levels_[strip * kLevels + i]; }
  HWY_INLINE const Entries<kStrips>& scales() const { return scales_; }
  HWY_INLINE const Entries<kStrips>& zero_points() const { return zero_points_; }

 private:
  static constexpr int kLevels = kSteps * kPlanes;

  Words levels_[kStrips * kLevels];
  Entries<kStrips> scales_;
  Entries<kStrips> zero_points_;
};

/// Adds the products of `kRows` rows and a unit to their sums.
template <int kRows, typename Unit>
HWY_INLINE void add_tile(const typename Unit::Activations* a, const Unit& unit, Vector* sums) {
  constexpr int kStrips = Unit::kStrips;
  constexpr int kPlanes = Unit::kPlanes;
  constexpr int kWidth = kStrips * kPlanes;
  Products products[kRows * kWidth];
#pragma GCC unroll 8
  for (int step = 0; step < Unit::kSteps; ++step) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kWidth; ++i) {
      products[i].add(unit.levels(i % kWidth / kPlanes, step * kPlanes + i % kPlanes),
                      a[i / kWidth].levels, step);
    }
  }
  Vector terms[kRows * kStrips];
  const auto& zero_points = unit.zero_points();
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStrips; ++i) {
    Sums total = products[i * kPlanes].total();
    if constexpr (kPlanes == 2) total += hn::ShiftLeft<4>(products[i * kPlanes + 1].total());
    // Exact for whole zero points: all terms are integers below 2^24.
    terms[i] = hn::NegMulAdd(zero_points.of[i % kStrips], splat(a[i / kStrips].sum),
                             hn::ConvertTo(kTag, total));
  }
  const auto& scales = unit.scales();
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStrips; ++i) {
    terms[i] = hn::MulAdd(terms[i], scales.of[i % kStrips] * splat(a[i / kStrips].scale), sums[i]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStrips; ++i) sums[i] = terms[i];
}

/// Counts through the units of the depth, and the blocks that they lie in.
struct Place {
  HWY_INLINE Place(const BlockMatrix& b, int64_t unit_depth)
      : units((b.depth + unit_depth - 1) / unit_depth),
        per_block(b.block / unit_depth),
        block_end(per_block) {}

  HWY_INLINE bool is_inside() const { return unit < units; }
  HWY_INLINE void advance() {
    if (HWY_LIKELY(++unit == block_end)) {
      block_end += per_block;
      ++block;
    }
  }

  int64_t units;
  int64_t per_block;
  int64_t block_end;
  int64_t unit = 0;
  int64_t block = 0;
};

/// One row of kStreams strips. The sums are those of add_panel(), bit for bit.
template <int kBits, int kDepth>
HWY_FLATTEN HWY_NOINLINE void stream_strips(const BlockGemm& gemm, int64_t column, int64_t apart,
                                            Vector* results) {
  using Unit = PackedUnit<kBits, kDepth, kStreams>;
  constexpr int64_t kBlocksAhead = 12;
  const Strips<kStreams> strips(*gemm.b, column, apart);
  const auto* a = static_cast<const RoundedUnit<kDepth>*>(gemm.a);
  Vector sums[kStreams] = {zeros(), zeros(), zeros(), zeros()};
  for (Place place(*gemm.b, kDepth); place.is_inside(); place.advance()) {
    strips.prefetch<Unit::kWords>(place.unit * Unit::kWords + 2 * kStreamAhead / kVectorBytes,
                                  place.block + kBlocksAhead);
    add_tile<1>(a + place.unit, Unit{strips, place.unit, place.block}, sums);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kStreams; ++i) results[i] = sums[i];
}

using StreamFunction = void (*)(const BlockGemm&, int64_t, int64_t, Vector*);

/// One row waits for memory, so each quarter of the strips is a stream.
HWY_FLATTEN HWY_NOINLINE void multiply_streams(const BlockGemm& gemm, StreamFunction stream) {
  const int64_t columns = gemm.c.columns;
  const int64_t part = columns / (kStreams * kLanes) * kLanes;
  Vector sums[kStreams];
  for (int64_t column = 0; column < part; column += kLanes) {
    stream(gemm, gemm.first_column + column, part, sums);
    for (int i = 0; i < kStreams; ++i) store_sums(gemm, sums + i, 0, column + i * part, kLanes);
  }
  for (int64_t column = kStreams * part; column < columns; column += kLanes) {
    stream(gemm, gemm.first_column + column, 0, sums);
    store_sums(gemm, sums, 0, column, lesser(kLanes, columns - column));
  }
}

/// Adds to each row's sums the products of the panel that starts at this column of C.
template <int kBits, int kDepth>
HWY_FLATTEN HWY_NOINLINE void add_panel(const BlockGemm& gemm, int64_t column, Vector* sums) {
  using Packed = PackedUnit<kBits, kDepth, kPanelStrips>;
  constexpr int kRows = kRoundedTileRows / Packed::kPlanes;
  const BlockMatrix& b = *gemm.b;
  const Strips<kPanelStrips> strips(b, gemm.first_column + column);
  const auto* a = static_cast<const RoundedUnit<kDepth>*>(gemm.a);
  Vector* const tiles_end = sums + gemm.c.rows / kRows * kRows * kPanelStrips;
  Vector* const end = sums + gemm.c.rows * kPanelStrips;
  for (Place place(b, kDepth); place.is_inside(); place.advance()) {
    // The same unit of the next panel.
    strips.prefetch<Packed::kWords>(kPanelStrips * b.words + place.unit * Packed::kWords,
                                    kPanelStrips * b.scales.stride + place.block);
    // And some of the lines of C that the sums will be stored in, since all at once would stall.
    for (int64_t i = place.unit * kRows; i < lesser(gemm.c.rows, (place.unit + 1) * kRows); ++i) {
      __builtin_prefetch(gemm.c.data + i * gemm.c.stride + column, 1, 1);
    }
    UnpackedUnit<Packed> unit({strips, place.unit, place.block});
    Vector* row = sums;
    for (; row != tiles_end; row += kRows * kPanelStrips, a += kRows) {
      asm("" : "+m"(unit));  // It stays in memory, and the registers are for the tile.
      add_tile<kRows>(a, unit, row);
    }
    for (; row != end; row += kPanelStrips, ++a) {
      asm("" : "+m"(unit));
      add_tile<1>(a, unit, row);
    }
  }
}

using PanelFunction = void (*)(const BlockGemm&, int64_t, Vector*);

HWY_FLATTEN HWY_NOINLINE void multiply_panels(const BlockGemm& gemm, PanelFunction add) {
  Vector sums[kMostRoundedRows * kPanelStrips];
  for (int64_t column = 0; column < gemm.c.columns; column += kPanelStrips * kLanes) {
    const int64_t columns = lesser(kPanelStrips * kLanes, gemm.c.columns - column);
    for (int64_t i = 0; i < gemm.c.rows * kPanelStrips; ++i) sums[i] = zeros();
    add(gemm, column, sums);
    for (int64_t row = 0; row < gemm.c.rows; ++row) {
      store_sums(gemm, sums + row * kPanelStrips, row, column, columns);
    }
  }
}

template <int kBits>
void multiply_levels(const BlockGemm& gemm) {
  const bool is_long = has_long_units(*gemm.b);
  if (gemm.c.rows == 1) {
    return multiply_streams(gemm, is_long ? stream_strips<kBits, 32> : stream_strips<kBits, 16>);
  }
  multiply_panels(gemm, is_long ? add_panel<kBits, 32> : add_panel<kBits, 16>);
}

}  // namespace

void multiply_rounded(const BlockGemm& gemm) {
  const int bits = gemm.b->bits;
  (bits == 2 ? multiply_levels<2> : bits == 4 ? multiply_levels<4> : multiply_levels<8>)(gemm);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
