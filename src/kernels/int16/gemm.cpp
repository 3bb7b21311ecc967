// The GEMM of int16. A step takes two neighbouring levels of a row, in every lane, and two of each
// column. A slice's sums are exact; they are scaled and added to C in float32.

#include "kernels/int16/int16.h"

namespace pellucid::kernels::PELLUCID_ISA::int16 {
namespace {

/// sum + a.low * b.low + a.high * b.high, in each lane. In assembly, since g++ copies the
/// accumulators around VNNI's intrinsics, and puts off the additions after the others.
HWY_INLINE void add_pairs(Integers& sum, Integers a, Integers b) {
  auto own = sum.raw;  // An array's element, as an operand, would keep the array in memory.
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(own) : "v"(a.raw), "v"(b.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(own) : "x"(a.raw), "x"(b.raw));
#elif defined(__AVX2__)
  decltype(own) products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(own), "=&v"(products)
      : "v"(a.raw), "v"(b.raw));
#else
  own = _mm_add_epi32(own, _mm_madd_epi16(a.raw, b.raw));
  asm("" : "+x"(own));
#endif
  sum = Integers{own};
}

HWY_INLINE Integers splat_pair(const uint16_t* levels) {
  int32_t pair = 0;
  __builtin_memcpy(&pair, levels, sizeof(pair));
  return splat_integer(pair);
}

HWY_INLINE Integers load_pairs(const uint32_t* words) {
  return hn::LoadU(kIntegerTag, reinterpret_cast<const int32_t*>(words));
}

/// Computes `tiles` tiles, one below the other from `row`.
template <int kRows, int kVectors>
HWY_FLATTEN void multiply_tiles(FastSlice& slice, int64_t row, int64_t tiles) {
  const int64_t pairs = pairs_in(slice.length);
  for (; tiles > 0; --tiles, row += kRows) {
    // The pointers are to the rows' ends, so that one index counts up to zero.
    const uint16_t* a[kRows];
    unroll<kRows>([&](int r) {
      const uint16_t* end = slice.a + (row + r) * slice.gemm.a.stride + 2 * pairs;
      asm("" : "+r"(end));
      a[r] = end;
    });
    Integers sums[kRows][kVectors];
    unroll<kRows>([&](int r) { unroll<kVectors>([&](int v) { sums[r][v] = splat_integer(0); }); });

    const uint32_t* b = slice.b + kVectors * kLanes;
    const auto accumulate = [&](int64_t k) {
      Integers weights[kVectors];
      unroll<kVectors>([&](int v) { weights[v] = load_pairs(b + v * kLanes); });
      b += kVectors * kLanes;
      unroll<kRows>([&](int r) {
        const Integers x = splat_pair(a[r] + 2 * k);
        unroll<kVectors>([&](int v) { add_pairs(sums[r][v], x, weights[v]); });
      });
    };
    int64_t k = -pairs;
    if (k % 2 != 0) accumulate(k++);
    uintptr_t prefetch = slice.prefetch;
    const int64_t prefetch_step = lesser(kCacheLineBytes, 2 * slice.prefetch_step);
    for (; k != 0; k += 2, prefetch += prefetch_step) {
      // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      accumulate(k);
      accumulate(k + 1);
    }
    slice.prefetch = prefetch;

    store_sums(sums, slice, row);
  }
}

struct Tiles {
  /// Beside the sums, the registers hold the weights, a row's pair and one product.
  static constexpr int rows_for(int vectors) {
    return static_cast<int>(lesser(8, (kRegisters - vectors - 2) / vectors));
  }

  template <int kRows, int kVectors>
  static constexpr auto kMultiply = multiply_tiles<kRows, kVectors>;
};

/// One row waits for its weights, so four panels stream side by side. The results are those of
/// multiply_tiles(), bit for bit.
constexpr int kStreams = 4;

HWY_FLATTEN void multiply_row(const FastGemm& gemm, int64_t column) {
  constexpr int kVectors = kStreams * kPanelVectors;
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const int64_t panel_words = gemm.column_words * kWidth;
  const auto place = [&](int v) {
    return v / kPanelVectors * panel_words + v % kPanelVectors * kLanes;
  };
  const uint16_t* a = gemm.a.data;
  const uint32_t* b = gemm.b + column * gemm.column_words;
  float* c = gemm.c.data + column;
  const float* addend = gemm.residual == nullptr ? nullptr : gemm.residual + column;
  for (int64_t s = 0; s < gemm.slices.count; ++s, addend = c) {
    const int64_t length = gemm.slices.data[s].length;
    const uint32_t* scales = b;
    b += kWidth;
    Integers sums[kVectors];
    unroll<kVectors>([&](int v) { sums[v] = splat_integer(0); });
    for (int64_t k = 0; k < length; k += 2, b += kWidth) {
      const Integers x = splat_pair(a + k);
      unroll<kVectors>([&](int v) { add_pairs(sums[v], x, load_pairs(b + place(v))); });
    }
    unroll<kVectors>([&](int v) {
      Vector x =
          s == 0 && gemm.bias != nullptr ? kWhole.load(gemm.bias + column + v * kLanes) : zeros();
      if (addend != nullptr) x += kWhole.load(addend + v * kLanes);
      x = scaled_sum(sums[v], gemm.a.scales[s * gemm.a.scales_stride],
                     load_scales(scales + place(v)), x);
      if (gemm.clamps && s == gemm.slices.count - 1)
        x = clamp(x, splat(gemm.least), splat(gemm.most));
      kWhole.store(x, c + v * kLanes);
    });
    a += aligned_length(length);
  }
}

}  // namespace

void multiply(const FastGemm& gemm) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const int64_t columns = gemm.c.columns;
  int64_t column = 0;
  if (gemm.c.rows == 1) {
    // What remains must not be part of a last panel, which may be wider than the others.
    constexpr int64_t kStep = kStreams * kWidth;
    constexpr int64_t kJoined = kLastPanelVectors * kLanes - kWidth;
    for (; columns - column == kStep || columns - column > kStep + kJoined; column += kStep) {
      multiply_row(gemm, column);
    }
    if (column == columns) return;
  }
  multiply_fast_panels<Tiles>(gemm, column);
}

}  // namespace pellucid::kernels::PELLUCID_ISA::int16
