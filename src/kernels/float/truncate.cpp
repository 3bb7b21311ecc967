// Casts from float32 to the types of 8 bits.

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

HWY_FLATTEN void truncate_to_bytes(bool is_signed, const float* x, int64_t count, uint8_t* y) {
  constexpr hn::Rebind<uint8_t, Tag> kBytes;
  const Vector least = splat(is_signed ? -128 : 0);
  const Vector most = splat(is_signed ? 127 : 255);
  for_each_vector(count, [&](auto lanes, int64_t i) {
    const Vector values = lanes.load(x + i);
    const Vector inside = hn::IfThenZeroElse(hn::IsNaN(values), clamp(values, least, most));
    // The last byte of this sum is the whole number's, in two's complement.
    const Vector sum = hn::Trunc(inside) + splat(0x1.8p23F);
    uint8_t bytes[kLanes];
    hn::StoreU(hn::TruncateTo(kBytes, hn::BitCast(hn::RebindToUnsigned<Tag>(), sum)), kBytes,
               bytes);
    __builtin_memcpy(y + i, bytes, lanes.size());
  });
}

}  // namespace pellucid::kernels::PELLUCID_ISA
