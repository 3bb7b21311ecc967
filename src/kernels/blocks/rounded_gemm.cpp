// Levels times int8 activations. Columns lie in lanes, so no sum crosses lanes. The levels of a
// unit are unpacked to bytes once, and then all rows pass them, a tile at a time.

#include "kernels/blocks/byte_products.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// The weights of one strip and unit.
template <int kBits, int kDepth>
struct Unit {
  using Activations = RoundedUnit<kDepth>;
  static constexpr int kSteps = kDepth / 4;
  /// Levels that are too large are split into low and high nibbles.
  static constexpr int kPlanes = kBits > kMostLevelBits ? 2 : 1;

  HWY_INLINE Unit(const Strip& strip, int64_t unit, int64_t block)
      : scales(strip.scales(block)), zero_points(strip.zero_points(block)) {
    constexpr int kWords = kDepth * kBits / 32;
    constexpr int kFieldBits = kBits / kPlanes;
    constexpr int kFields = 8 / kFieldBits;
    constexpr uint32_t kEachByte = 0x01010101;
    strip.prefetch<kWords>(unit * kWords);
#pragma GCC unroll 16
    for (int i = 0; i < kWords * kFields; ++i) {
      const Words word = strip.word(unit * kWords + i / kFields);
      levels[i] = kFieldBits == 8 ? hn::Xor(word, splat_word(kByteBias * kEachByte))
                                  : hn::And(hn::ShiftRightSame(word, i % kFields * kFieldBits),
                                            splat_word(((1U << kFieldBits) - 1) * kEachByte));
    }
    if constexpr (kFieldBits == 8 && kByteBias != 0) zero_points -= splat(kByteBias);
  }

  Words levels[kSteps * kPlanes];
  Vector scales;
  Vector zero_points;
};

/// Adds the products of `kRows` rows and `kStrips` units to their sums, whose rows are `stride`
/// apart.
template <int kRows, int kStrips, typename Weights>
HWY_INLINE void add_tile(const typename Weights::Activations* a, const Weights* weights,
                         Vector* sums, int64_t stride) {
  constexpr int kPlanes = Weights::kPlanes;
  constexpr int kWidth = kStrips * kPlanes;
  Products products[kRows * kWidth];
#pragma GCC unroll 8
  for (int step = 0; step < Weights::kSteps; ++step) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kWidth; ++i) {
      const Words levels = weights[i % kWidth / kPlanes].levels[step * kPlanes + i % kPlanes];
      products[i].add(levels, a[i / kWidth].levels, step);
    }
  }
  Vector terms[kRows * kStrips];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStrips; ++i) {
    Sums total = products[i * kPlanes].total();
    if constexpr (kPlanes == 2) total += hn::ShiftLeft<4>(products[i * kPlanes + 1].total());
    // Exact for whole zero points: all terms are integers below 2^24.
    terms[i] = hn::NegMulAdd(weights[i % kStrips].zero_points, splat(a[i / kStrips].sum),
                             hn::ConvertTo(kTag, total));
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStrips; ++i) {
    terms[i] = hn::MulAdd(terms[i], weights[i % kStrips].scales * splat(a[i / kStrips].scale),
                          sums[i / kStrips * stride + i % kStrips]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kStrips; ++i) sums[i / kStrips * stride + i % kStrips] = terms[i];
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

/// For one row, which waits for memory. The sums are those of add_panel(), bit for bit.
template <int kBits, int kDepth>
HWY_FLATTEN HWY_NOINLINE void stream_strips(const BlockGemm& gemm) {
  const BlockMatrix b = *gemm.b;
  const auto* a = static_cast<const RoundedUnit<kDepth>*>(gemm.a);
  for (int64_t column = 0; column < gemm.c.columns; column += kLanes) {
    const Strip strip(b, gemm.first_column + column);
    Vector sums = zeros();
    for (Place place(b, kDepth); place.is_inside(); place.advance()) {
      Unit<kBits, kDepth> weights(strip, place.unit, place.block);
      add_tile<1, 1>(a + place.unit, &weights, &sums, 0);
    }
    const Vector result = sums;
    store_sums(gemm, &result, 0, column, lesser(kLanes, gemm.c.columns - column));
  }
}

/// The sums of this many columns are stored together, so that C is written in whole cache lines.
constexpr int64_t kStoredColumns = 32;
constexpr int64_t kStoredStrips = kStoredColumns / kLanes;

/// Adds the products of one panel to each row's sums, which are kStoredStrips apart.
template <int kBits, int kDepth>
HWY_FLATTEN HWY_NOINLINE void add_panel(const BlockGemm& gemm, int64_t column, Vector* sums) {
  using Weights = Unit<kBits, kDepth>;
  constexpr int kRows = kRoundedTileRows / Weights::kPlanes;
  const Strip left(*gemm.b, column);
  const Strip right(*gemm.b, column + kLanes);
  const auto* a = static_cast<const RoundedUnit<kDepth>*>(gemm.a);
  Vector* const tiles_end = sums + gemm.c.rows / kRows * kRows * kStoredStrips;
  Vector* const end = sums + gemm.c.rows * kStoredStrips;
  for (Place place(*gemm.b, kDepth); place.is_inside(); place.advance()) {
    Weights weights[kPanelStrips] = {{left, place.unit, place.block},
                                     {right, place.unit, place.block}};
    Vector* row = sums;
    for (; row != tiles_end; row += kRows * kStoredStrips, a += kRows) {
      // The weights stay in memory, and the registers are for the tile.
      asm("" : "+m"(weights));
      add_tile<kRows, kPanelStrips>(a, weights, row, kStoredStrips);
    }
    for (; row != end; row += kStoredStrips, ++a) {
      asm("" : "+m"(weights));
      add_tile<1, kPanelStrips>(a, weights, row, kStoredStrips);
    }
  }
}

using PanelFunction = void (*)(const BlockGemm&, int64_t, Vector*);

HWY_FLATTEN HWY_NOINLINE void multiply_panels(const BlockGemm& gemm, PanelFunction add) {
  Vector sums[kMostRoundedRows * kStoredStrips];
  for (int64_t column = 0; column < gemm.c.columns; column += kStoredColumns) {
    const int64_t columns = lesser(kStoredColumns, gemm.c.columns - column);
    for (int64_t i = 0; i < gemm.c.rows * kStoredStrips; ++i) sums[i] = zeros();
    for (int64_t strip = 0; strip * kLanes < columns; strip += kPanelStrips) {
      add(gemm, gemm.first_column + column + strip * kLanes, sums + strip);
    }
    for (int64_t row = 0; row < gemm.c.rows; ++row) {
      store_sums(gemm, sums + row * kStoredStrips, row, column, columns);
    }
  }
}

template <int kBits>
void multiply_levels(const BlockGemm& gemm) {
  const bool is_long = has_long_units(*gemm.b);
  if (gemm.c.rows == 1)
    return (is_long ? stream_strips<kBits, 32> : stream_strips<kBits, 16>)(gemm);
  multiply_panels(gemm, is_long ? add_panel<kBits, 32> : add_panel<kBits, 16>);
}

}  // namespace

void multiply_rounded(const BlockGemm& gemm) {
  const int bits = gemm.b->bits;
  (bits == 2 ? multiply_levels<2> : bits == 4 ? multiply_levels<4> : multiply_levels<8>)(gemm);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
