// Conversions between float32 and the types of 16 bits. A NaN keeps its payload, which the
// processors' own instructions would change.

#include "kernels/simd/halves.h"

#include "kernels/families.h"
#include "kernels/simd/rounding.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

HWY_INLINE Words bits_of(Vector x) { return hn::BitCast(kWordTag, x); }

HWY_INLINE Words encode_float16(Vector x) {
  const Vector size = round_to_float16(hn::Abs(x));
  const Words normal = hn::ShiftRight<13>(bits_of(size)) - splat_word((127 - 15) << 10);
  // A float's last digit at one half is a subnormal float16's.
  const Words subnormal = hn::And(bits_of(size + splat(0.5F)), splat_word(0x3FF));
  return hn::IfThenElse(hn::RebindMask(kWordTag, size < splat(0x1p-14F)), subnormal,
                        hn::Min(normal, splat_word(0x7C00)));
}

template <Storage kStorage>
HWY_INLINE Words encode(Vector x) {
  constexpr int kDigits = kStorage == Storage::kFloat16 ? 10 : 7;
  constexpr uint32_t kPayload = (1 << kDigits) - 1;
  const Words number = kStorage == Storage::kFloat16
                           ? encode_float16(x)
                           : hn::ShiftRight<16>(bits_of(round_to_bfloat16(x)));
  const Words payload = hn::And(hn::ShiftRight<23 - kDigits>(bits_of(x)), splat_word(kPayload));
  const Words nan =
      hn::Or(splat_word(0x7FFF - kPayload),
             hn::IfThenElse(payload == splat_word(0), splat_word(1 << (kDigits - 1)), payload));
  return hn::Or(hn::IfThenElse(hn::RebindMask(kWordTag, hn::IsNaN(x)), nan, number),
                hn::And(hn::ShiftRight<16>(bits_of(x)), splat_word(0x8000)));
}

HWY_INLINE Vector decode(Storage storage, Words halves) {
  return storage == Storage::kFloat16 ? decode_float16(halves)
                                      : hn::BitCast(kTag, hn::ShiftLeft<16>(halves));
}

constexpr hn::Rebind<uint16_t, Tag> kHalfBits;

/// Returns the values that `halves` then stand for.
template <Storage kStorage>
HWY_INLINE Vector narrow_vector(Vector values, uint16_t* halves) {
  if constexpr (kStorage == Storage::kFloat16 && HWY_TARGET != HWY_SSE4) {
    if (HWY_LIKELY(hn::AllFalse(kTag, hn::IsNaN(values)))) {
      const auto narrowed = hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), values);
      hn::StoreU(hn::BitCast(kHalfBits, narrowed), kHalfBits, halves);
      return hn::PromoteTo(kTag, narrowed);
    }
  }
  const Words words = encode<kStorage>(values);
  hn::StoreU(hn::DemoteTo(kHalfBits, hn::BitCast(hn::RebindToSigned<Tag>(), words)), kHalfBits,
             halves);
  return decode(kStorage, words);
}

template <Storage kStorage>
HWY_FLATTEN bool narrow_to(const float* x, int64_t count, uint16_t* y) {
  Words differences = hn::Zero(kWordTag);
  for_each_vector(count, [&](auto lanes, int64_t i) {
    const Vector values = lanes.load(x + i);
    uint16_t halves[kLanes];
    differences =
        hn::Or(differences, bits_of(hn::Xor(narrow_vector<kStorage>(values, halves), values)));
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
    lanes.store(decode(storage, hn::PromoteTo(kWordTag, hn::LoadU(kHalfBits, halves))), y + i);
  });
}

}  // namespace pellucid::kernels::PELLUCID_ISA
