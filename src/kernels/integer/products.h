#pragma once

// Sums of products of bytes and of int16, which Highway 1.0 cannot multiply. In one step each lane
// of sums takes a word of weights, its column's, times one word of A, which all lanes share.
// x86's instructions are spelled out, since g++ would regroup the sums, or copy each in each step.

#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA {

using bytes::Bytes;
using bytes::kByteTag;
using bytes::kShortTag;
using bytes::Shorts;

/// Of the weights of one step, for one vector of columns.
inline constexpr int64_t kStepBytes = kLanes * sizeof(int32_t);

/// Arm multiplies signed bytes by signed ones, and x86 unsigned by signed.
inline constexpr bool kTakesSigned = HWY_ARCH_ARM != 0;

#ifdef PELLUCID_HAS_DOT_PRODUCT
inline constexpr bool kSplitsWeights = false;
#else
/// Without a dot product, neighbouring products are first added in 16 bits.
inline constexpr bool kSplitsWeights = true;
#endif
/// That is exact if their two weights add up to no more than this in size.
inline constexpr int kMostPairSum = HWY_ARCH_ARM ? 255 : 128;

HWY_INLINE int32_t load_word(const void* from) {
  int32_t word = 0;
  __builtin_memcpy(&word, from, sizeof(word));
  return word;
}

HWY_INLINE Integers load_step(const void* from) {
  return hn::BitCast(kIntegerTag, hn::LoadU(kByteTag, static_cast<const uint8_t*>(from)));
}

HWY_INLINE void store_step(Integers step, void* to) {
  hn::StoreU(hn::BitCast(kByteTag, step), kByteTag, static_cast<uint8_t*>(to));
}

#if HWY_ARCH_ARM
/// Only its first lane counts.
HWY_INLINE Integers word_at(const void* from) {
  return Integers(vsetq_lane_s32(load_word(from), vdupq_n_s32(0), 0));
}

HWY_INLINE Integers int16_factor(const void* from) { return word_at(from); }

/// The widening multiplications work on halves of a vector, so a word's int16 part ways.
HWY_INLINE Integers int16_step(Integers words) {
  const int16x8_t x = vreinterpretq_s16_s32(words.raw);
  return Integers(
      vreinterpretq_s32_s16(vcombine_s16(vmovn_s32(words.raw), vget_low_s16(vuzp2q_s16(x, x)))));
}

HWY_INLINE Integers add_int16_products(Integers sums, Integers a, Integers b) {
  const int16x8_t x = vreinterpretq_s16_s32(a.raw);
  const int16x8_t y = vreinterpretq_s16_s32(b.raw);
  return Integers(vmlal_high_laneq_s16(vmlal_laneq_s16(sums.raw, vget_low_s16(y), x, 0), y, x, 1));
}
#else
HWY_INLINE Integers int16_factor(const void* from) { return splat_integer(load_word(from)); }
HWY_INLINE Integers int16_step(Integers words) { return words; }

HWY_INLINE Integers add_int16_products(Integers sums, Integers a, Integers b) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_TARGET == HWY_AVX3
  asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(_mm512_madd_epi16(a.raw, b.raw)));
#elif HWY_TARGET == HWY_AVX2
  // As one, so that all products pass through the one register that a tile leaves.
  __m256i products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
      : "+x"(sums.raw), "=&x"(products)
      : "x"(a.raw), "x"(b.raw));
#else
  asm("paddd %1, %0" : "+x"(sums.raw) : "x"(_mm_madd_epi16(a.raw, b.raw)));
#endif
  return sums;
}
#endif

#if HWY_ARCH_ARM && !defined(PELLUCID_HAS_DOT_PRODUCT)
HWY_INLINE Integers shuffled(Integers x, uint8x16_t order) {
  return Integers(vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(x.raw), order)));
}

// Here too, the two bytes of each pair part ways.
HWY_INLINE Integers byte_factor(const void* from) {
  return shuffled(word_at(from), uint8x16_t{0, 2, 0, 2, 0, 2, 0, 2, 1, 3, 1, 3, 1, 3, 1, 3});
}
HWY_INLINE Integers byte_step(Integers words) {
  return shuffled(words, uint8x16_t{0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15});
}
HWY_INLINE Integers words_of(Integers step) {
  return shuffled(step, uint8x16_t{0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15});
}

HWY_INLINE Shorts pair_sums(Integers a, Integers b) {
  const int8x16_t x = vreinterpretq_s8_s32(a.raw);
  const int8x16_t y = vreinterpretq_s8_s32(b.raw);
  return Shorts(vmlal_high_s8(vmull_s8(vget_low_s8(x), vget_low_s8(y)), x, y));
}

HWY_INLINE Integers add_pairs(Integers sums, Shorts pairs) {
  return Integers(vpadalq_s16(sums.raw, pairs.raw));
}
#else
HWY_INLINE Integers byte_factor(const void* from) { return int16_factor(from); }
HWY_INLINE Integers byte_step(Integers words) { return words; }
HWY_INLINE Integers words_of(Integers step) { return step; }
#endif

#if HWY_ARCH_X86 && !defined(PELLUCID_HAS_DOT_PRODUCT)
HWY_INLINE Shorts pair_sums(Integers a, Integers b) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
#else
  return {_mm_maddubs_epi16(a.raw, b.raw)};
#endif
}

HWY_INLINE Integers add_pairs(Integers sums, Shorts pairs) {
  return add_int16_products(sums, hn::BitCast(kIntegerTag, pairs), splat_integer(0x10001));
}
#endif

/// `a` is a byte_factor(), and `b` a byte_step().
HWY_INLINE Integers add_byte_products(Integers sums, Integers a, Integers b) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#elif defined(PELLUCID_HAS_DOT_PRODUCT)
  sums.raw = vdotq_laneq_s32(sums.raw, vreinterpretq_s8_s32(b.raw), vreinterpretq_s8_s32(a.raw), 0);
#else
  sums = add_pairs(sums, pair_sums(a, b));
#endif
  return sums;
}

}  // namespace pellucid::kernels::PELLUCID_ISA
