#pragma once

// Sums of products of levels and int8 activations, which Highway 1.0 cannot multiply.

#include "kernels/blocks/strips.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA {

using Sums = hn::Vec<hn::RebindToSigned<Tag>>;

/// Without a dot product, sums have 16 bits, which hold 16 x 15 x 127 but no larger levels.
#ifdef PELLUCID_HAS_DOT_PRODUCT
inline constexpr int kMostLevelBits = 8;
#else
inline constexpr int kMostLevelBits = 4;
#endif

/// Arm multiplies bytes of one kind only, so levels of 8 bits are made signed by taking this off.
inline constexpr uint32_t kByteBias = HWY_ARCH_ARM ? 128 : 0;

/// The four activations of a step, in every lane.
HWY_INLINE Words splat_step(const int8_t* a, int step) {
  uint32_t four = 0;
  __builtin_memcpy(&four, a + 4 * step, sizeof(four));
  return splat_word(four);
}

/// For each lane, the sum over up to 8 steps of its four levels times the step's four activations.
/// add() is called for each step in turn, in an unrolled loop.
class Products {
 public:
#if HWY_ARCH_ARM && defined(PELLUCID_HAS_DOT_PRODUCT)
  HWY_INLINE void add(Words levels, const int8_t* a, int step) {
    const int8x16_t x = vld1q_s8(a + step / 4 * 16);
    const int8x16_t y = vreinterpretq_s8_u32(levels.raw);
    if (step % 4 == 0) sums_ = vdotq_laneq_s32(sums_, y, x, 0);
    if (step % 4 == 1) sums_ = vdotq_laneq_s32(sums_, y, x, 1);
    if (step % 4 == 2) sums_ = vdotq_laneq_s32(sums_, y, x, 2);
    if (step % 4 == 3) sums_ = vdotq_laneq_s32(sums_, y, x, 3);
  }
  HWY_INLINE Sums total() const { return Sums(sums_); }

 private:
  int32x4_t sums_{};
#elif HWY_ARCH_ARM
  HWY_INLINE void add(Words levels, const int8_t* a, int step) {
    const int8x16_t x = vreinterpretq_s8_u32(splat_step(a, step).raw);
    const int8x16_t y = vreinterpretq_s8_u32(levels.raw);
    low_ = step == 0 ? vmull_s8(vget_low_s8(y), vget_low_s8(x))
                     : vmlal_s8(low_, vget_low_s8(y), vget_low_s8(x));
    high_ = step == 0 ? vmull_high_s8(y, x) : vmlal_high_s8(high_, y, x);
  }
  HWY_INLINE Sums total() const { return Sums(vpaddlq_s16(vpaddq_s16(low_, high_))); }

 private:
  int16x8_t low_{};
  int16x8_t high_{};
#elif defined(PELLUCID_HAS_DOT_PRODUCT)
  HWY_INLINE void add(Words levels, const int8_t* a, int step) {
#if HWY_TARGET == HWY_AVX3
    sums_.raw = _mm512_dpbusd_epi32(sums_.raw, levels.raw, splat_step(a, step).raw);
#else
    sums_.raw = _mm256_dpbusd_avx_epi32(sums_.raw, levels.raw, splat_step(a, step).raw);
#endif
  }
  HWY_INLINE Sums total() const { return sums_; }

 private:
  Sums sums_{};
#else
  HWY_INLINE void add(Words levels, const int8_t* a, int step) {
    const Pairs pairs = multiply(levels, splat_step(a, step));
    sums_ = step == 0 ? pairs : sums_ + pairs;
    // g++ would regroup the sums and put them off, and spill the products.
    asm volatile("" : "+v"(sums_.raw));
  }

 private:
  using Pairs = hn::Vec<hn::Repartition<int16_t, Tag>>;

  Pairs sums_{};

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Pairs multiply(Words y, Words x) {
    return {_mm512_maddubs_epi16(y.raw, x.raw)};
  }

 public:
  HWY_INLINE Sums total() const { return {_mm512_madd_epi16(sums_.raw, _mm512_set1_epi16(1))}; }
#elif HWY_TARGET == HWY_AVX2
  static HWY_INLINE Pairs multiply(Words y, Words x) {
    return {_mm256_maddubs_epi16(y.raw, x.raw)};
  }

 public:
  HWY_INLINE Sums total() const { return {_mm256_madd_epi16(sums_.raw, _mm256_set1_epi16(1))}; }
#else
  static HWY_INLINE Pairs multiply(Words y, Words x) { return {_mm_maddubs_epi16(y.raw, x.raw)}; }

 public:
  HWY_INLINE Sums total() const { return {_mm_madd_epi16(sums_.raw, _mm_set1_epi16(1))}; }
#endif
#endif
};

}  // namespace pellucid::kernels::PELLUCID_ISA
