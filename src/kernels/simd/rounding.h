#pragma once

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// Adding it rounds a float below 2^22 in size to the nearest even integer, which it leaves in the
/// low bits.
inline constexpr float kIntegerRounder = 0x1.8p23F;

// Unlike at_least() and at_most(), these give `bound` for NaN.
#if HWY_ARCH_ARM
HWY_INLINE Vector number_at_least(Vector x, Vector bound) {
  return Vector(vmaxnmq_f32(x.raw, bound.raw));
}
HWY_INLINE Vector number_at_most(Vector x, Vector bound) {
  return Vector(vminnmq_f32(x.raw, bound.raw));
}
#else
HWY_INLINE Vector number_at_least(Vector x, Vector bound) { return hn::Max(x, bound); }
HWY_INLINE Vector number_at_most(Vector x, Vector bound) { return hn::Min(x, bound); }
#endif

/// NaN becomes `least`, as it does in QuantizeLinear.
HWY_INLINE Vector clamp_to_number(Vector x, float least, float most) {
  return number_at_most(number_at_least(x, splat(least)), splat(most));
}

/// Unary::kRoundToStep. It divides, as a product with the step's inverse would miss exact ties.
HWY_INLINE Vector round_to_step(Vector x, float least, float most, float step) {
  const Vector steps = clamp_to_number(x, least, most) / splat(step);
  return (steps + splat(kIntegerRounder) - splat(kIntegerRounder)) * splat(step);
}

HWY_INLINE Vector round_to_bfloat16(Vector x) {
  constexpr hn::RebindToUnsigned<Tag> kWords;
  const auto bits = hn::BitCast(kWords, x);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const auto rounded =
      hn::And(bits + is_odd + hn::Set(kWords, 0x7FFF), hn::Set(kWords, 0xFFFF0000));
  return hn::IfThenElse(x == x, hn::BitCast(kTag, rounded), x);
}

/// Adding a power of two 2^13 times as large pushes out the digits that a float16 lacks.
HWY_INLINE Vector round_to_float16(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector power = clamp(hn::And(x, splat(kInfinity)), splat(0x1p-14F), splat(0x1p16F));
  const Vector rounder = power * splat(0x1p13F);
  const Vector rounded = size + rounder - rounder;
  return hn::CopySignToAbs(hn::IfThenElse(rounded > splat(65504), splat(kInfinity), rounded), x);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
