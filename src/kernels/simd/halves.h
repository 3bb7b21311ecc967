#pragma once

// Vectors of floats that lie in memory in 32 or 16 bits.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

using WordTag = hn::RebindToUnsigned<Tag>;
using Words = hn::Vec<WordTag>;

inline constexpr WordTag kWordTag;

HWY_INLINE Words splat_word(uint32_t value) { return hn::Set(kWordTag, value); }

constexpr int64_t bytes_of(Storage storage) { return storage == Storage::kFloat32 ? 4 : 2; }

/// From the low half of each word. Unlike Highway's emulation, it keeps infinities and NaN.
HWY_INLINE Vector decode_float16(Words halves) {
  const Words rebias = splat_word((127 - 15) << 23);
  const Words magnitude = hn::ShiftLeft<13>(hn::And(halves, splat_word(0x7FFF)));
  const Vector normal = hn::BitCast(kTag, magnitude + rebias);
  const Vector special = hn::BitCast(kTag, magnitude + rebias + rebias);
  const Vector subnormal = normal + normal - splat(0x1p-14F);
  const Vector size = hn::IfThenElse(normal < splat(0x1p-14F), subnormal,
                                     hn::IfThenElse(normal < splat(0x1p16F), normal, special));
  return hn::CopySignToAbs(size, hn::BitCast(kTag, hn::ShiftLeft<16>(halves)));
}

/// The vector that starts `offset` elements after `data`.
template <Storage kStorage>
HWY_INLINE Vector load_stored(const void* data, int64_t offset) {
  if constexpr (kStorage == Storage::kFloat32) {
    return kWhole.load(static_cast<const float*>(data) + offset);
  } else if constexpr (kStorage == Storage::kFloat16 && HWY_TARGET != HWY_SSE4) {
    constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;
    constexpr hn::Rebind<uint16_t, Tag> kBits;
    const auto bits = hn::LoadU(kBits, static_cast<const uint16_t*>(data) + offset);
    return hn::PromoteTo(kTag, hn::BitCast(kHalves, bits));
  } else {
    constexpr hn::Rebind<uint16_t, Tag> kBits;
    const Words halves =
        hn::PromoteTo(kWordTag, hn::LoadU(kBits, static_cast<const uint16_t*>(data) + offset));
    return kStorage == Storage::kFloat16 ? decode_float16(halves)
                                         : hn::BitCast(kTag, hn::ShiftLeft<16>(halves));
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
