// Exact conversions between float32 and the types of 16 bits.

#include "kernels/simd/halves.h"

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Right for the numbers that the type holds.
template <Storage kStorage>
HWY_INLINE Words encode(Vector x) {
  const Words upper = hn::ShiftRight<16>(hn::BitCast(kWordTag, x));
  if constexpr (kStorage == Storage::kBfloat16) return upper;
  const Vector size = hn::Abs(x);
  const Words normal =
      hn::ShiftRight<13>(hn::BitCast(kWordTag, size)) - splat_word((127 - 15) << 10);
  // A float's last digit at one half is a subnormal float16's.
  const Words subnormal = hn::BitCast(kWordTag, size + splat(0.5F));
  const auto is_subnormal = hn::RebindMask(kWordTag, size < splat(0x1p-14F));
  return hn::Or(hn::And(hn::IfThenElse(is_subnormal, subnormal, normal), splat_word(0x7FFF)),
                hn::And(upper, splat_word(0x8000)));
}

template <Storage kStorage>
HWY_FLATTEN bool narrow_to(const float* x, int64_t count, uint16_t* y) {
  constexpr hn::Rebind<uint16_t, Tag> kBits;
  Words differences = hn::Zero(kWordTag);
  for_each_vector(count, [&](auto lanes, int64_t i) {
    const Vector values = lanes.load(x + i);
    const auto words = hn::BitCast(hn::RebindToSigned<Tag>(), encode<kStorage>(values));
    uint16_t halves[kLanes];
    hn::StoreU(hn::DemoteTo(kBits, words), kBits, halves);
    const Vector back = load_stored<kStorage>(halves, 0);
    differences = hn::Or(differences, hn::BitCast(kWordTag, hn::Xor(back, values)));
    __builtin_memcpy(y + i, halves, lanes.size() * sizeof(uint16_t));
  });
  return hn::AllTrue(kWordTag, differences == hn::Zero(kWordTag));
}

}  // namespace

bool narrow(Storage storage, const float* x, int64_t count, void* y) {
  const auto convert =
      storage == Storage::kFloat16 ? narrow_to<Storage::kFloat16> : narrow_to<Storage::kBfloat16>;
  return convert(x, count, static_cast<uint16_t*>(y));
}

HWY_FLATTEN void widen(Storage storage, const void* x, int64_t count, float* y) {
  for_each_vector(count, [&](auto lanes, int64_t i) {
    uint16_t halves[kLanes] = {};
    __builtin_memcpy(halves, static_cast<const uint16_t*>(x) + i, lanes.size() * sizeof(uint16_t));
    lanes.store(load_halves(storage, halves, 0), y + i);
  });
}

}  // namespace pellucid::kernels::PELLUCID_ISA
