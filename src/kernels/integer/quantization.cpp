// Conversions between float32 and int8. Signed bytes are made unsigned on their way in and out.

#include "kernels/families.h"
#include "kernels/integer/output.h"
#include "kernels/simd/integers.h"
#include "kernels/simd/rounding.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

constexpr hn::Rebind<uint8_t, Tag> kInt8Tag;

HWY_INLINE Integers load_int8(Whole /*lanes*/, const uint8_t* from, uint8_t flip) {
  return hn::PromoteTo(kIntegerTag, hn::Xor(hn::LoadU(kInt8Tag, from), hn::Set(kInt8Tag, flip)));
}

HWY_INLINE Integers load_int8(Part lanes, const uint8_t* from, uint8_t flip) {
  uint8_t bytes[kLanes] = {};
  __builtin_memcpy(bytes, from, lanes.count);
  return load_int8(kWhole, bytes, flip);
}

/// Saturates.
HWY_INLINE void store_int8(Whole /*lanes*/, Integers x, uint8_t flip, uint8_t* to) {
  hn::StoreU(hn::Xor(hn::DemoteTo(kInt8Tag, x), hn::Set(kInt8Tag, flip)), kInt8Tag, to);
}

HWY_INLINE void store_int8(Part lanes, Integers x, uint8_t flip, uint8_t* to) {
  uint8_t bytes[kLanes];
  store_int8(kWhole, x, flip, bytes);
  __builtin_memcpy(to, bytes, lanes.count);
}

/// Calls `body(lanes, i, scales, zero_points, flip)` for each vector of [0, count).
template <typename Body>
HWY_INLINE void for_each_scaled(int64_t count, const Scaling scaling, const Body& body) {
  const uint8_t flip = scaling.is_signed ? kSignBit : 0;
  if (scaling.repeats) {
    const Vector scale = splat(*scaling.scales);
    const Integers zero_point = splat_integer(*scaling.zero_points ^ flip);
    for_each_vector(count, [&](auto lanes, int64_t i) { body(lanes, i, scale, zero_point, flip); });
    return;
  }
  for_each_vector(count, [&](auto lanes, int64_t i) {
    body(lanes, i, lanes.load(scaling.scales + i), load_int8(lanes, scaling.zero_points + i, flip),
         flip);
  });
}

/// Whole vectors of bytes, with one scale. Returns how many it did.
///
/// A product with the rounded reciprocal, corrected by its remainder in fused multiply-adds, is the
/// rounded quotient itself, and is faster than a division.
HWY_INLINE int64_t quantize_without_dividing(const float* x, int64_t count, const Scaling& scaling,
                                             uint8_t* y) {
  const float scale = *scaling.scales;
  if (HWY_TARGET == HWY_SSE4 || !scaling.repeats || !(scale > 0x1p-60F && scale < 0x1p60F))
    return 0;
  const int32_t least = scaling.is_signed ? INT8_MIN : 0;
  const int32_t steps_to_zero = *scaling.zero_points ^ (scaling.is_signed ? kSignBit : 0);
  const Narrower narrowed({least + steps_to_zero, least, least + UINT8_MAX, scaling.is_signed});
  const Vector divisor = splat(scale);
  const Vector reciprocal = splat(1 / scale);
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    Vector steps[4];
    unroll<4>([&](int v) {
      // What overflows below becomes NaN, and so the least byte.
      const Vector value = at_most(kWhole.load(x + done + v * kLanes), splat(512 * scale));
      const Vector guess = value * reciprocal;
      steps[v] = hn::MulAdd(hn::NegMulAdd(guess, divisor, value), reciprocal, guess);
    });
    bytes::store(narrowed(steps), y + done);
  }
  return done;
}

HWY_FLATTEN void quantize(const float* x, int64_t count, const Scaling& scaling, uint8_t* y) {
  const int64_t done = count == 0 ? 0 : quantize_without_dividing(x, count, scaling, y);
  x += done;
  y += done;
  count -= done;
  for_each_scaled(
      count, scaling, [=](auto lanes, int64_t i, Vector scale, Integers zero_point, uint8_t flip) {
        const Vector rounder = splat(kIntegerRounder);
        const Vector rounded = clamp_to_number(lanes.load(x + i) / scale, -255, 255) + rounder;
        const Integers shift = zero_point - hn::BitCast(kIntegerTag, rounder);
        store_int8(lanes, hn::BitCast(kIntegerTag, rounded) + shift, flip, y + i);
      });
}

HWY_FLATTEN void dequantize(const uint8_t* x, int64_t count, const Scaling& scaling, float* y) {
  for_each_scaled(
      count, scaling, [=](auto lanes, int64_t i, Vector scale, Integers zero_point, uint8_t flip) {
        lanes.store(hn::ConvertTo(kTag, load_int8(lanes, x + i, flip) - zero_point) * scale, y + i);
      });
}

HWY_FLATTEN Extremes extremes(const float* x, int64_t count, Extremes so_far) {
  constexpr int kChains = 4;
  Vector least[kChains];
  Vector most[kChains];
  unroll<kChains>([&](int chain) {
    least[chain] = splat(so_far.least);
    most[chain] = splat(so_far.most);
  });
  const auto take_in = [&](int chain, Vector values) {
    least[chain] = number_at_most(values, least[chain]);
    most[chain] = number_at_least(values, most[chain]);
  };
  int64_t done = 0;
  for (; done + kChains * kLanes <= count; done += kChains * kLanes) {
    unroll<kChains>([&](int chain) { take_in(chain, kWhole.load(x + done + chain * kLanes)); });
  }
  for_each_vector(count - done, [&](auto lanes, int64_t i) {
    take_in(0, lanes.fill_rest(lanes.load(x + done + i), least[0]));
  });
  unroll<kChains - 1>([&](int chain) {
    take_in(0, least[chain + 1]);
    take_in(0, most[chain + 1]);
  });
  return {hn::GetLane(hn::MinOfLanes(kTag, least[0])), hn::GetLane(hn::MaxOfLanes(kTag, most[0]))};
}

}  // namespace

constinit const QuantizedKernels kQuantizedKernels{
    .quantize = quantize,
    .dequantize = dequantize,
    .extremes = extremes,
    .gemm = &kIntegerGemmKernels,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
