#pragma once

// A cache's elements, in float32 or float16. Without instructions for that, Highway 1.0 neither
// rounds nor keeps infinities and NaN.

#include "kernels/simd/halves.h"
#include "kernels/simd/rounding.h"

namespace pellucid::kernels::PELLUCID_ISA {

HWY_INLINE Vector load_elements(Whole /*lanes*/, const uint16_t* from) {
  return load_stored<Storage::kFloat16>(from, 0);
}

HWY_INLINE Vector load_elements(Part lanes, const uint16_t* from) {
  uint16_t padded[kLanes] = {};
  for (int64_t i = 0; i < kLanes; ++i) padded[i] = i < lanes.count ? from[i] : 0;
  return load_elements(kWhole, padded);
}

template <typename Lanes>
HWY_INLINE Vector load_elements(Lanes lanes, const float* from) {
  return lanes.load(from);
}

HWY_INLINE void store_float16(Whole /*lanes*/, Vector x, uint16_t* to) {
  constexpr hn::Rebind<uint16_t, Tag> kFloat16Bits;
  if constexpr (HWY_TARGET != HWY_SSE4) {
    const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), x);
    hn::StoreU(hn::BitCast(kFloat16Bits, halves), kFloat16Bits, to);
  } else {
    constexpr hn::RebindToSigned<Tag> kWords;
    const Vector size = hn::Abs(round_to_float16(x));
    const auto normal =
        hn::Min(hn::ShiftRight<13>(hn::BitCast(kWords, size)) - hn::Set(kWords, (127 - 15) << 10),
                hn::Set(kWords, 0x7C00));
    auto bits = hn::IfThenElse(hn::RebindMask(kWords, size < splat(0x1p-14F)),
                               hn::ConvertTo(kWords, size * splat(0x1p24F)), normal);
    bits = hn::IfThenElse(hn::RebindMask(kWords, x == x), bits, hn::Set(kWords, 0x7E00));
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(kWords, x)), hn::Set(kWords, 0x8000));
    hn::StoreU(hn::DemoteTo(kFloat16Bits, hn::Or(bits, sign)), kFloat16Bits, to);
  }
}

HWY_INLINE void store_float16(Part lanes, Vector x, uint16_t* to) {
  uint16_t padded[kLanes];
  store_float16(kWhole, x, padded);
  __builtin_memcpy(to, padded, lanes.count * sizeof(uint16_t));
}

}  // namespace pellucid::kernels::PELLUCID_ISA
