#pragma once

// Elementary functions of a Vector or, where they are templates, a Batch. Each passes NaN on. The
// polynomials are minimax fits.

#include "kernels/simd/batch.h"

namespace pellucid::kernels::PELLUCID_ISA {

inline constexpr float kLog2E = 1.44269504F;
/// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float kLn2Head = 0.693359375F;
inline constexpr float kLn2Tail = -2.12194440e-4F;

/// c0 + c1 x + c2 x^2 + ...
template <typename V, typename... Higher>
HWY_INLINE V polynomial(const V& x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return each([=](Vector) { return splat(c0); }, x);
  } else {
    return each([=](Vector rest, Vector v) { return hn::MulAdd(rest, v, splat(c0)); },
                polynomial(x, higher...), x);
  }
}

/// Adding it rounds to an integer, and leaves that integer's biased exponent in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// 2^n from n + kRounder: 0 for n = -127, infinity for n = 128.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded)));
}

/// 2^x for x <= 128, to a relative 2e-7. Below -126.5 it is 0: subnormals can be slow to use.
template <typename V>
HWY_INLINE V exp2(const V& exponent) {
  const V x = each([](Vector v) { return at_least(v, splat(-127)); }, exponent);
  const V rounded = each([](Vector v) { return v + splat(kRounder); }, x);
  const V fraction = each([](Vector v, Vector r) { return v - (r - splat(kRounder)); }, x, rounded);
  return each([](Vector r, Vector near_one) { return power_of_two(r) * near_one; }, rounded,
              polynomial(fraction, 1, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151281F,
                         0.00132647272F));
}

/// e^x over the whole range, subnormal results included, to a relative 3e-7.
HWY_INLINE Vector exp(Vector x) {
  x = clamp(x, splat(-104), splat(89));
  const Vector n = hn::MulAdd(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  const Vector rest = hn::NegMulAdd(n, splat(kLn2Tail), hn::NegMulAdd(n, splat(kLn2Head), x));
  const Vector near_one =
      polynomial(rest, 1, 0.999999707F, 0.499991495F, 0.166676362F, 0.04189793F, 0.00829031473F);
  // 2^n in two factors, since it may not be a normal float itself.
  const Vector half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vector other_half = n - (half - splat(kRounder)) + splat(kRounder);
  return near_one * power_of_two(half) * power_of_two(other_half);
}

/// log((1 + s) / (1 - s)) for |s| <= 1/3, by its series.
HWY_INLINE Vector log_of_ratio(Vector s) {
  return s * polynomial(s * s, 2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}

HWY_INLINE Vector log(Vector x) {
  constexpr hn::RebindToSigned<Tag> kIntegers;
  // x = m 2^e with m between 1 / sqrt 2 and sqrt 2. A subnormal x is scaled up first.
  const auto is_tiny = x < splat(0x1p-126F);
  const auto bits = hn::BitCast(kIntegers, hn::IfThenElse(is_tiny, x * splat(0x1p23F), x));
  const auto e = hn::ShiftRight<23>(bits - hn::BitCast(kIntegers, splat(0.707106781F)));
  const Vector m = hn::BitCast(kTag, bits - hn::ShiftLeft<23>(e));
  const Vector exponent = hn::ConvertTo(kTag, e) - hn::IfThenElseZero(is_tiny, splat(23));
  const Vector result = hn::MulAdd(
      exponent, splat(kLn2Head),
      hn::MulAdd(exponent, splat(kLn2Tail), log_of_ratio((m - splat(1)) / (m + splat(1)))));
  // The square root is NaN or infinite where the logarithm is.
  const Vector special = hn::IfThenElse(x == zeros(), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > zeros(), x < splat(kInfinity)), result, special);
}

/// log(1 + x) for x >= 0, without losing a small x in the sum.
HWY_INLINE Vector log1p(Vector x) {
  return hn::IfThenElse(x <= splat(1), log_of_ratio(x / (x + splat(2))), log(x + splat(1)));
}

/// max(x, 0) + log(1 + e^-|x|)
HWY_INLINE Vector softplus(Vector x) {
  const Vector decay = exp(hn::Neg(hn::Abs(x)));
  return at_least(x, zeros()) + log_of_ratio(decay / (decay + splat(2)));
}

HWY_INLINE Vector elu(Vector x, Vector alpha) {
  const Vector near_zero =
      x * polynomial(x, 1, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  const Vector below = hn::IfThenElse(x > splat(-0.5F), near_zero, exp(x) - splat(1));
  return hn::IfThenElse(x < zeros(), alpha * below, x);
}

HWY_INLINE Vector celu(Vector x, Vector alpha) {
  return hn::IfThenElse(x < zeros(), elu(x / alpha, alpha), x);
}

/// numerator / (1 + e^-x)
template <typename V>
HWY_INLINE V times_sigmoid(const V& numerator, const V& x) {
  const V decay = exp2(each([](Vector v) { return at_most(v * splat(-kLog2E), splat(128)); }, x));
  return each([](Vector top, Vector e) { return top / (splat(1) + e); }, numerator, decay);
}

/// h / (h + g) with h / g = (e^2|x| - 1) / 2, in which nothing cancels near zero.
template <typename V>
HWY_INLINE V tanh(const V& x) {
  // The result is 1 long before this.
  const V size = each([](Vector v) { return at_most(hn::Abs(v), splat(10)); }, x);
  // |x| = n ln 2 / 2 + rest
  const V rounded =
      each([](Vector v) { return hn::MulAdd(v, splat(2 * kLog2E), splat(kRounder)); }, size);
  const V rest = each(
      [](Vector v, Vector r) { return hn::NegMulAdd(r - splat(kRounder), splat(0.346573590F), v); },
      size, rounded);
  // Pade's fraction for tanh(rest) is a shorter chain than a polynomial, and shares the division.
  const V square = each([](Vector v) { return v * v; }, rest);
  const V top = each([](Vector v, Vector factor) { return v * factor; }, rest,
                     polynomial(square, 1, 1.0F / 15));
  const V gap =
      each([](Vector bottom, Vector t) { return bottom - t; }, polynomial(square, 1, 0.4F), top);
  return each(
      [](Vector v, Vector r, Vector t, Vector g) {
        const Vector power = power_of_two(r);
        const Vector h = hn::MulAdd(hn::MulAdd(power, splat(0.5F), splat(-0.5F)), g, power * t);
        return hn::CopySignToAbs(h / (h + g), v);
      },
      x, rounded, top, gap);
}

/// Beyond 1, a right angle less that of the reciprocal. Abramowitz and Stegun, 4.4.49.
template <typename V>
HWY_INLINE V atan(const V& x) {
  const V z = each([](Vector v) { return at_most(hn::Abs(v), splat(1) / hn::Abs(v)); }, x);
  const V square = each([](Vector v) { return v * v; }, z);
  return each(
      [](Vector v, Vector small, Vector squared, Vector series) {
        const Vector angle = hn::MulAdd(small * squared, series, small);
        return hn::CopySignToAbs(
            hn::IfThenElse(hn::Abs(v) > splat(1), splat(1.57079633F) - angle, angle), v);
      },
      x, z, square,
      polynomial(square, -0.3333314528F, 0.1999355085F, -0.1420889944F, 0.1065626393F,
                 -0.0752896400F, 0.0429096138F, -0.0161657367F, 0.0028662257F));
}

/// The normal distribution's mass above t >= 0, to an absolute 2e-7, from a fit of its logarithm.
template <typename V>
HWY_INLINE V normal_tail(const V& t) {
  return exp2(polynomial(t, -1, -1.15111134F, -0.459141918F, -0.0527246853F, 0.00741792316F,
                         -0.000417710188F, -6.90234593e-05F, 1.50195648e-05F, -8.58927219e-07F));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near_zero = size * polynomial(x * x, 1.12837916F, -0.376125171F, 0.112810538F,
                                             -0.0266497277F, 0.00451615065F);
  const Vector far = hn::MulAdd(normal_tail(size * splat(1.41421356F)), splat(-2), splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.6F), near_zero, far), x);
}

template <typename V>
HWY_INLINE V gelu(const V& x) {
  return each(
      [](Vector v, Vector tail) { return v * hn::IfThenElse(v < zeros(), tail, splat(1) - tail); },
      x, normal_tail(each([](Vector v) { return hn::Abs(v); }, x)));
}

/// Since (1 + tanh u) / 2 is the sigmoid of 2u.
template <typename V>
HWY_INLINE V gelu_tanh(const V& x) {
  constexpr float kSlope = 2 * 0.797884561F;  // 2 sqrt(2 / pi)
  return times_sigmoid(
      x, each([](Vector v) { return v * polynomial(v * v, kSlope, kSlope * 0.044715F); }, x));
}

/// The sine, or with kCosine the cosine.
template <bool kCosine>
HWY_INLINE Vector sine(Vector x) {
  // x = n pi / 2 + rest. The peaks then lie on the cosine's series, which is exactly 1 there.
  constexpr hn::RebindToUnsigned<Tag> kWords;
  constexpr float kToInteger = 0x1.8p23F;
  const Vector rounded = hn::MulAdd(x, splat(0.636619772F), splat(kToInteger));
  const Vector n = rounded - splat(kToInteger);
  // Pi / 2 in four parts, the first three so short that their products with n are exact.
  constexpr float kParts[] = {0x1.92p0F, 0x1.fcp-12F, -0x1.58p-21F, 9.9209358e-10F};
  Vector rest = x;
  unroll<4>([&](int i) { rest = hn::NegMulAdd(n, splat(kParts[i]), rest); });
  const Vector square = rest * rest;
  const Vector odd =
      rest * polynomial(square, 1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const Vector even = polynomial(square, 1, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320);
  // The cosine is a quarter turn ahead.
  const auto quarters = hn::BitCast(kWords, rounded) + hn::Set(kWords, kCosine ? 1 : 0);
  const auto at_peak = hn::RebindMask(kTag, hn::TestBit(quarters, hn::Set(kWords, 1)));
  const auto sign = hn::ShiftLeft<31>(hn::ShiftRight<1>(quarters));
  Vector result = hn::Xor(hn::IfThenElse(at_peak, even, odd), hn::BitCast(kTag, sign));
  if constexpr (!kCosine) result = hn::IfThenElse(x == zeros(), x, result);  // Keeps -0.

  // Beyond this those products are not exact.
  constexpr float kReach = 1e5F;
  if (HWY_LIKELY(hn::AllFalse(kTag, hn::Abs(x) > splat(kReach)))) return result;
  float lanes[kLanes];
  kWhole.store(x, lanes);
  for (float& lane : lanes) lane = kCosine ? __builtin_cosf(lane) : __builtin_sinf(lane);
  return hn::IfThenElse(hn::Abs(x) > splat(kReach), kWhole.load(lanes), result);
}

HWY_INLINE Vector leaky(Vector x, Vector slope) {
  return hn::IfThenElse(x < zeros(), x * slope, x);
}

HWY_INLINE Vector hard_sigmoid(Vector x, Vector slope, Vector offset) {
  return clamp(hn::MulAdd(x, slope, offset), zeros(), splat(1));
}

/// The float for 1 / 6 errs by less than half a last place, so this gate is exact where it can be.
HWY_INLINE Vector hard_swish(Vector x) {
  return x * (clamp(x + splat(3), zeros(), splat(6)) * splat(1.0F / 6));
}

}  // namespace pellucid::kernels::PELLUCID_ISA
