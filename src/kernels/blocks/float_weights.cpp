// Levels as float32 weights: used at once by one row, or written out for a GEMM of many.

#include "kernels/blocks/strips.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Calls `body(i, levels - zero points)` for each of the kLeastBlock depths from `k`. A level is
/// converted where it lies, and the multiply-add that centres it also shifts it down, exactly.
template <int kBits, typename Body>
HWY_INLINE void for_each_centered(const Strips<1>& strip, int64_t k, Vector zero_points,
                                  const Body& body) {
  constexpr int kWords = kLeastBlock * kBits / 32;
  constexpr int kFields = 16 / kBits;
  const int64_t first = k / kLeastBlock * kWords;
  strip.prefetch<kWords>(first + 2 * kStreamAhead / kVectorBytes, 0);
  unroll<2 * kWords>([&](int half) {
    const Words word = hn::ShiftRightSame(strip.word(0, first + half / 2), half % 2 * 16);
    unroll<kFields>([&](int field) {
      const Words masked = hn::And(word, splat_word(((1 << kBits) - 1) << (field * kBits)));
      const Vector raised = hn::ConvertTo(kTag, hn::BitCast(hn::RebindToSigned<Tag>(), masked));
      const Vector factor = splat(1.0F / static_cast<float>(1 << (field * kBits)));
      body(half * kFields + field,
           field == 0 ? raised - zero_points : hn::MulSub(raised, factor, zero_points));
    });
  });
}

template <int kBits>
HWY_FLATTEN void stream_float_row(const BlockGemm& gemm) {
  const BlockMatrix b = *gemm.b;
  const auto* a = static_cast<const float*>(gemm.a);
  const int64_t whole = b.depth / kLeastBlock * kLeastBlock;
  float tail[kLeastBlock] = {};
  for (int64_t k = whole; k < b.depth; ++k) tail[k - whole] = a[k];

  for (int64_t column = 0; column < gemm.c.columns; column += kLanes) {
    const Strips<1> strip(b, gemm.first_column + column);
    Vector total = zeros();
    for (int64_t k = 0, block = 0; k < b.depth; ++block) {
      const Vector zero_points = strip.zero_points(block).of[0];
      // Four hide a multiply-add's latency.
      Vector sums[4] = {zeros(), zeros(), zeros(), zeros()};
      for (const int64_t end = lesser(b.depth, k + b.block); k < end; k += kLeastBlock) {
        const float* x = k < whole ? a + k : tail;
        for_each_centered<kBits>(strip, k, zero_points, [&](int i, Vector centered) {
          sums[i % 4] = hn::MulAdd(splat(x[i]), centered, sums[i % 4]);
        });
      }
      total =
          hn::MulAdd((sums[0] + sums[1]) + (sums[2] + sums[3]), strip.scales(block).of[0], total);
    }
    store_sums(gemm, &total, 0, column, lesser(kLanes, gemm.c.columns - column));
  }
}

template <int kBits>
HWY_FLATTEN void expand_levels(const BlockMatrix& matrix, int64_t first_column, Block weights) {
  const BlockMatrix b = matrix;
  for (int64_t column = 0; column < weights.columns; column += kLanes) {
    const Strips<1> strip(b, first_column + column);
    for (int64_t k = 0, block = 0; k < b.depth; ++block) {
      const Vector zero_points = strip.zero_points(block).of[0];
      const Vector scales = strip.scales(block).of[0];
      for (const int64_t end = lesser(b.depth, k + b.block); k < end; k += kLeastBlock) {
        for_each_centered<kBits>(strip, k, zero_points, [&](int i, Vector centered) {
          kWhole.store(centered * scales, weights.data + (k + i) * weights.stride + column);
        });
      }
    }
  }
}

}  // namespace

void multiply_float_row(const BlockGemm& gemm) {
  const int bits = gemm.b->bits;
  (bits == 2 ? stream_float_row<2> : bits == 4 ? stream_float_row<4> : stream_float_row<8>)(gemm);
}

void expand_strips(const BlockMatrix& b, int64_t first_column, Block weights) {
  const auto expand = b.bits == 2   ? expand_levels<2>
                      : b.bits == 4 ? expand_levels<4>
                                    : expand_levels<8>;
  expand(b, first_column, weights);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
