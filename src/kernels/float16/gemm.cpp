// The GEMM of float16. A vector holds a run of one row of A, and each of its lanes in turn
// multiplies eight columns of B.

#include <utility>

#include "kernels/float16/float16.h"

namespace pellucid::kernels::PELLUCID_ISA::float16 {
namespace {

using Halves = float16x8_t;

HWY_INLINE Halves load_halves(const void* from) {
  return vreinterpretq_f16_u8(vld1q_u8(static_cast<const uint8_t*>(from)));
}

/// Sums in float16, for the columns of kVectors vectors of floats.
template <int kRows, int kVectors>
struct HalfTile {
  static constexpr int kAcross = (kVectors + 1) / 2;
  /// Of one step of depth.
  static constexpr int64_t kStepWords = kVectors * kLanes / 2;

  HWY_INLINE HalfTile() {
    unroll<kRows>([&](int r) { unroll<kAcross>([&](int h) { sums[r][h] = vdupq_n_f16(0); }); });
  }

  static HWY_INLINE Halves weights_at(const uint32_t* step, int h) {
    if (2 * h + 1 < kVectors) return load_halves(step + h * kLanes);
    return vreinterpretq_f16_u32(vcombine_u32(vld1_u32(step + h * kLanes), vdup_n_u32(0)));
  }

  /// Adds the products of lane kLane of `a`, or with kStarts begins with them. In assembly, since
  /// g++ turns the intrinsics into a broadcast and a product.
  template <int kLane, bool kStarts>
  HWY_INLINE void add_step(const Halves (&a)[kRows], const uint32_t* step) {
    unroll<kAcross>([&](int h) {
      const Halves weights = weights_at(step, h);
      unroll<kRows>([&](int r) {
        Halves sum = sums[r][h];
        if constexpr (kStarts) {
          asm("fmul %0.8h, %1.8h, %2.h[%3]" : "=w"(sum) : "w"(weights), "x"(a[r]), "i"(kLane));
        } else {
          asm("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(weights), "x"(a[r]), "i"(kLane));
        }
        sums[r][h] = sum;
      });
    });
  }

  template <int... kLanesOfRun>
  HWY_INLINE void multiply_run(const Halves (&a)[kRows], const uint32_t* b,
                               std::integer_sequence<int, kLanesOfRun...> /*lanes*/) {
    (add_step < kLanesOfRun, kLanesOfRun == 0 > (a, b + kLanesOfRun * kStepWords), ...);
  }

  HWY_INLINE void add(const HalfTile& other) {
    unroll<kRows>([&](int r) {
      unroll<kAcross>([&](int h) { sums[r][h] = vaddq_f16(sums[r][h], other.sums[r][h]); });
    });
  }

  HWY_INLINE void add_to(Vector (&totals)[kRows][kVectors]) const {
    unroll<kRows>([&](int r) {
      unroll<kVectors>([&](int v) {
        const Halves pair = sums[r][v / 2];
        totals[r][v] +=
            Vector(v % 2 == 0 ? vcvt_f32_f16(vget_low_f16(pair)) : vcvt_high_f32_f16(pair));
      });
    });
  }

  Halves sums[kRows][kAcross];
};

/// Computes `tiles` tiles, one below the other from `row`.
template <int kRows, int kVectors>
HWY_FLATTEN void multiply_tiles(FastSlice& slice, int64_t row, int64_t tiles) {
  using Tile = HalfTile<kRows, kVectors>;
  const int64_t stride = slice.gemm.a.stride;
  const int64_t prefetch_step = lesser(kCacheLineBytes, kRunLength / 2 * slice.prefetch_step);
  for (; tiles > 0; --tiles, row += kRows) {
    const uint16_t* a = slice.a + row * stride;
    const uint32_t* b = slice.b + kVectors * kLanes;
    uintptr_t prefetch = slice.prefetch;
    Vector totals[kRows][kVectors];
    unroll<kRows>([&](int r) { unroll<kVectors>([&](int v) { totals[r][v] = zeros(); }); });
    for (int64_t k = 0; k < slice.length;) {
      // In memory, the totals leave the registers to the halves.
      asm("" : "+m"(totals));
      const int64_t end = lesser(slice.length, k + kRunsInSum * kRunLength);
      Tile sum;
      Halves factors[kRows];
      for (; k + kRunLength <= end; k += kRunLength, b += kRunLength * Tile::kStepWords) {
        // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        prefetch += prefetch_step;
        unroll<kRows>([&](int r) { factors[r] = load_halves(a + r * stride + k); });
        Tile run;
        run.multiply_run(factors, b, std::make_integer_sequence<int, kRunLength>());
        sum.add(run);
      }
      if (k < end) {
        Tile run;
        for (; k < end; ++k, b += Tile::kStepWords) {
          unroll<kRows>([&](int r) {
            factors[r] = vreinterpretq_f16_u16(vld1q_dup_u16(a + r * stride + k));
          });
          run.template add_step<0, false>(factors, b);
        }
        sum.add(run);
      }
      sum.add_to(totals);
    }
    slice.prefetch = prefetch;
    store_sums(totals, slice, row);
  }
}

struct Tiles {
  /// With two levels of sums, the rows' runs and the weights, a fifth row leaves g++ short of
  /// registers.
  static constexpr int rows_for(int /*vectors*/) { return 4; }

  template <int kRows, int kVectors>
  static constexpr auto kMultiply = multiply_tiles<kRows, kVectors>;
};

}  // namespace

void multiply(const FastGemm& gemm) { multiply_fast_panels<Tiles>(gemm, 0); }

HWY_FLATTEN int64_t saturate(int64_t rounds) {
  constexpr int kSums = kRegisters * 3 / 4;
  Halves sums[kSums] = {};
  Halves factor = {};
  for (int64_t round = 0; round < rounds; ++round) {
    unroll<kSums>([&](int i) {
      sums[i] = vfmaq_f16(sums[i], factor, factor);
      asm volatile("" : "+w"(sums[i]), "+w"(factor));  // Or all would be one sum.
    });
  }
  return rounds * kSums * kLanes * 4;
}

}  // namespace pellucid::kernels::PELLUCID_ISA::float16
