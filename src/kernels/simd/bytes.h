#pragma once

// Vectors of bytes, and the way from one of them to four vectors of 32-bit lanes and back. x86
// widens and narrows within blocks of 16 bytes, so the q-th of the four holds the q-th four bytes
// of each block. Narrowing restores the order.

#include "kernels/bytes/bytes.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA::bytes {

using ByteTag = hn::Repartition<uint8_t, Tag>;
using ShortTag = hn::Repartition<int16_t, Tag>;
using Bytes = hn::Vec<ByteTag>;
using Shorts = hn::Vec<ShortTag>;

inline constexpr ByteTag kByteTag;
inline constexpr ShortTag kShortTag;
inline constexpr int kQuarters = 4;
inline constexpr int64_t kSize = kQuarters * kLanes;

HWY_INLINE Bytes load(const uint8_t* from) { return hn::LoadU(kByteTag, from); }
HWY_INLINE void store(Bytes x, uint8_t* to) { hn::StoreU(x, kByteTag, to); }

/// These two touch no memory beyond `count` bytes, which are fewer than a vector.
HWY_INLINE Bytes load_part(const uint8_t* from, int64_t count) {
  if constexpr (kSize == 64) {
    return hn::MaskedLoad(hn::FirstN(kByteTag, count), kByteTag, from);
  } else {
    uint8_t all[kSize] = {};
    __builtin_memcpy(all, from, count);
    return load(all);
  }
}

HWY_INLINE void store_part(Bytes x, uint8_t* to, int64_t count) {
  if constexpr (kSize == 64) {
    hn::BlendedStore(x, hn::FirstN(kByteTag, count), kByteTag, to);
  } else {
    uint8_t all[kSize];
    store(x, all);
    __builtin_memcpy(to, all, count);
  }
}

/// y[i] = function(x[i]...), a vector at a time.
template <typename Function, typename... Pointers>
HWY_INLINE void transform(int64_t count, uint8_t* y, const Function& function, Pointers... x) {
  int64_t i = 0;
  for (; i + kSize <= count; i += kSize) store(function(load(x + i)...), y + i);
  if (i < count) store_part(function(load_part(x + i, count - i)...), y + i, count - i);
}

/// What to flip in a byte to make it unsigned.
HWY_INLINE Bytes sign_flip(bool is_signed) { return hn::Set(kByteTag, is_signed ? kSignBit : 0); }
HWY_INLINE int32_t as_unsigned(int32_t value, bool is_signed) {
  return value + (is_signed ? 128 : 0);
}

/// Lanes of a and b in turn, from the lower or the upper half of each block.
template <typename D>
HWY_INLINE Bytes interleave(D tag, int half, Bytes a, Bytes b) {
  const auto first = hn::BitCast(tag, a);
  const auto second = hn::BitCast(tag, b);
  return hn::BitCast(kByteTag, half == 0 ? hn::InterleaveLower(tag, first, second)
                                         : hn::InterleaveUpper(tag, first, second));
}

/// Keeps the compiler from fusing a product with the sum after it, which not every set can do.
HWY_INLINE Vector rounded(Vector x) {
#if HWY_ARCH_X86
  asm("" : "+v"(x.raw));
#else
  asm("" : "+w"(x.raw));
#endif
  return x;
}

// The first rounds ties to even, and takes no more than an int32 holds. The others saturate.
#if HWY_ARCH_ARM
HWY_INLINE Integers nearest(Vector x) { return Integers(vcvtnq_s32_f32(x.raw)); }
HWY_INLINE Shorts narrow(Integers a, Integers b) {
  return Shorts(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw));
}
HWY_INLINE Bytes narrow(Shorts a, Shorts b) {
  return Bytes(vqmovun_high_s16(vqmovun_s16(a.raw), b.raw));
}
#elif HWY_TARGET == HWY_AVX3
HWY_INLINE Integers nearest(Vector x) { return {_mm512_cvtps_epi32(x.raw)}; }
HWY_INLINE Shorts narrow(Integers a, Integers b) { return {_mm512_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Bytes narrow(Shorts a, Shorts b) { return {_mm512_packus_epi16(a.raw, b.raw)}; }
#elif HWY_TARGET == HWY_AVX2
HWY_INLINE Integers nearest(Vector x) { return {_mm256_cvtps_epi32(x.raw)}; }
HWY_INLINE Shorts narrow(Integers a, Integers b) { return {_mm256_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Bytes narrow(Shorts a, Shorts b) { return {_mm256_packus_epi16(a.raw, b.raw)}; }
#else
HWY_INLINE Integers nearest(Vector x) { return {_mm_cvtps_epi32(x.raw)}; }
HWY_INLINE Shorts narrow(Integers a, Integers b) { return {_mm_packs_epi32(a.raw, b.raw)}; }
HWY_INLINE Bytes narrow(Shorts a, Shorts b) { return {_mm_packus_epi16(a.raw, b.raw)}; }
#endif

/// A ByteResult in registers.
class Narrowing {
 public:
  HWY_INLINE explicit Narrowing(const ByteResult& y)
      : zero_(hn::Set(kShortTag, static_cast<int16_t>(as_unsigned(y.zero, y.is_signed)))),
        least_(hn::Set(kByteTag, static_cast<uint8_t>(as_unsigned(y.least, y.is_signed)))),
        most_(hn::Set(kByteTag, static_cast<uint8_t>(as_unsigned(y.most, y.is_signed)))),
        flip_(sign_flip(y.is_signed)) {}

  /// `steps(q)` gives the q-th quarter.
  template <typename Steps>
  HWY_INLINE Bytes operator()(const Steps& steps) const {
    const auto half = [&](int first) {
      return hn::SaturatedAdd(narrow(nearest(steps(first)), nearest(steps(first + 1))), zero_);
    };
    return hn::Xor(hn::Min(hn::Max(narrow(half(0), half(2)), least_), most_), flip_);
  }

 private:
  Shorts zero_;
  Bytes least_;
  Bytes most_;
  Bytes flip_;
};

// The kernels. kernels/bytes/bytes.h describes them.

void look_up(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y);
void add(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count, uint8_t* y);
void multiply(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count, uint8_t* y);
void maximum(const uint8_t* x, int64_t stride, int64_t rows, int64_t length, bool is_signed,
             uint8_t* y);
void average(const ByteWindow& window, const ByteTerm& x, float divisor, const ByteResult& result,
             uint8_t* y);
void copy_rows(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t length, uint8_t flip,
               uint8_t* y, int64_t y_stride);
void transpose(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t columns, uint8_t* y,
               int64_t y_stride);

}  // namespace pellucid::kernels::PELLUCID_ISA::bytes
