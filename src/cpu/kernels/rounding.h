#pragma once

#include "cpu/kernels/simd.h"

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

/// Unary::kRoundToStep.
HWY_INLINE Vector round_to_step(Vector x, const Function& how) {
  const Vector steps = clamp_to_number(x, how.alpha, how.beta) / splat(how.step);
  return (steps + splat(kIntegerRounder) - splat(kIntegerRounder)) * splat(how.step);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
