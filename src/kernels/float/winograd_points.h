#pragma once

// The transforms of Winograd's minimal filtering along one axis, vectorised over channels.
//
// F(m, r) evaluates at m + r - 2 points and at infinity. With M(x) the product of (x - p) over the
// points, the input's row for p holds the coefficients of M(x) / (x - p), and that for infinity
// those of M(x). The filter is evaluated at p and divided by M'(p). Output i is the sum over the
// points of p^i times the product, and the last also takes the product at infinity.
//
// With stride 2 the outer taps meet only even inputs, which is F(m, 2), and the middle tap only odd
// ones, which are multiplied as they are: 2m + 1 products in place of 3m.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// even + factor * odd, and even - factor * odd.
HWY_INLINE void plus_and_minus(Vector even, float factor, Vector odd, Vector& plus, Vector& minus) {
  plus = hn::MulAdd(splat(factor), odd, even);
  minus = hn::NegMulAdd(splat(factor), odd, even);
}

template <int kTile, int kStride, int kTaps = 3>
struct Filtering;

/// Points 0, 1, -1.
template <>
struct Filtering<2, 1> {
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[4]) {
    out[0] = hn::Neg(g[0]);
    out[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    out[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    out[3] = g[2];
  }

  static HWY_INLINE void input(const Vector (&d)[4], Vector (&out)[4]) {
    out[0] = d[2] - d[0];
    out[1] = d[2] + d[1];
    out[2] = d[2] - d[1];
    out[3] = d[3] - d[1];
  }

  static HWY_INLINE void output(const Vector (&m)[4], Vector (&out)[2]) {
    out[0] = m[0] + m[1] + m[2];
    out[1] = m[1] - m[2] + m[3];
  }
};

/// Points 0, a, -a, b, -b with a = sqrt 2 and b = 1 / a, which err half as much as 1 and 2.
template <>
struct Filtering<4, 1> {
  static constexpr float kA = 1.41421356F;
  static constexpr float kB = kA / 2;

  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[6]) {
    constexpr float kOverA = 1.0F / 6;   // 1 / M'(a)
    constexpr float kOverB = -2.0F / 3;  // 1 / M'(b)
    out[0] = g[0];
    plus_and_minus(hn::MulAdd(splat(2), g[2], g[0]) * splat(kOverA), kA * kOverA, g[1], out[1],
                   out[2]);
    plus_and_minus(hn::MulAdd(splat(0.5F), g[2], g[0]) * splat(kOverB), kB * kOverB, g[1], out[3],
                   out[4]);
    out[5] = g[2];
  }

  static HWY_INLINE void input(const Vector (&d)[6], Vector (&out)[6]) {
    const auto less = [](Vector x, float factor, Vector y) {
      return hn::NegMulAdd(splat(factor), y, x);
    };
    out[0] = less(d[0] + d[4], 2.5F, d[2]);
    plus_and_minus(less(d[4], 0.5F, d[2]), kA, less(d[3], 0.5F, d[1]), out[1], out[2]);
    plus_and_minus(less(d[4], 2, d[2]), kB, less(d[3], 2, d[1]), out[3], out[4]);
    out[5] = less(d[1] + d[5], 2.5F, d[3]);
  }

  static HWY_INLINE void output(const Vector (&m)[6], Vector (&out)[4]) {
    const Vector even_a = m[1] + m[2];
    const Vector even_b = m[3] + m[4];
    const Vector odd_a = m[1] - m[2];
    const Vector odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    out[1] = hn::MulAdd(splat(kA), odd_a, splat(kB) * odd_b);
    out[2] = hn::MulAdd(splat(2), even_a, splat(0.5F) * even_b);
    out[3] = hn::MulAdd(splat(2 * kA), odd_a, hn::MulAdd(splat(kB / 2), odd_b, m[5]));
  }
};

/// Points 0, 1.
template <>
struct Filtering<2, 2> {
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[4]) {
    out[0] = hn::Neg(g[0]);
    out[1] = g[0] + g[2];
    out[2] = g[2];
    out[3] = g[1];
  }

  static HWY_INLINE void input(const Vector (&d)[5], Vector (&out)[5]) {
    out[0] = d[2] - d[0];
    out[1] = d[2];
    out[2] = d[4] - d[2];
    out[3] = d[1];
    out[4] = d[3];
  }

  static HWY_INLINE void output(const Vector (&m)[5], Vector (&out)[2]) {
    out[0] = m[0] + m[1] + m[3];
    out[1] = m[1] + m[2] + m[4];
  }
};

/// Points 0, 1, -1, 1/2.
template <>
struct Filtering<4, 2> {
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[6]) {
    out[0] = g[0] + g[0];
    out[1] = g[0] + g[2];
    out[2] = (g[2] - g[0]) * splat(1.0F / 3);
    out[3] = hn::MulAdd(splat(0.5F), g[2], g[0]) * splat(-8.0F / 3);
    out[4] = g[2];
    out[5] = g[1];
  }

  static HWY_INLINE void input(const Vector (&d)[9], Vector (&out)[9]) {
    const Vector half = splat(0.5F);
    out[3] = d[6] - d[2];
    out[0] = hn::MulAdd(half, d[0] - d[4], out[3]);
    out[1] = hn::MulAdd(half, d[4] - d[2], d[6]);
    out[2] = hn::MulAdd(half, d[2] - d[4], d[6] - d[4]);
    out[4] = hn::NegMulAdd(half, out[3], d[8] - d[4]);
    unroll<4>([&](int i) { out[5 + i] = d[2 * i + 1]; });
  }

  static HWY_INLINE void output(const Vector (&m)[9], Vector (&out)[4]) {
    const Vector even = m[1] + m[2];
    const Vector odd = m[1] - m[2];
    out[0] = m[0] + m[3] + even + m[5];
    out[1] = hn::MulAdd(splat(0.5F), m[3], odd + m[6]);
    out[2] = hn::MulAdd(splat(0.25F), m[3], even + m[7]);
    out[3] = hn::MulAdd(splat(0.125F), m[3], odd + m[8] + m[4]);
  }
};

/// For 4 or 5 taps: three points with their negatives, after 0 for 5 taps.
template <int kTaps>
  requires(kTaps > 3)
struct Filtering<4, 1, kTaps> {
  static constexpr int kSide = kTaps + 3;
  /// The position of the first of the three.
  static constexpr int kFirst = kTaps - 4;

  /// For 4 taps these err 0.6 times as much as 1, 2 and 1/2, and their products are exact too.
  static constexpr float kPoints[3] = {kTaps == 4 ? 0.875F : 1, kTaps == 4 ? 1.625F : 2,
                                       kTaps == 4 ? 0.3125F : 0.5F};

  /// A point p, and x^4 + b x^2 + c, whose roots are the other two pairs.
  struct Pair {
    float p;
    float b;
    float c;
  };

  static constexpr Pair pair_of(int k) {
    const float q = kPoints[(k + 1) % 3];
    const float r = kPoints[(k + 2) % 3];
    return {kPoints[k], -(q * q + r * r), q * q * r * r};
  }

  static HWY_INLINE void filter(const Vector (&g)[kTaps], Vector (&out)[kSide]) {
    out[0] = hn::Neg(g[0]);
    unroll<3>([&](int k) {
      const auto [p, b, c] = pair_of(k);
      const float square = p * p;
      const float slope = 2 * (kFirst == 1 ? square : p) * ((square + b) * square + c);  // M'(p)
      const Vector upper = kFirst == 1 ? hn::MulAdd(splat(square), g[kTaps - 1], g[2]) : g[2];
      Vector plus;
      Vector minus;
      plus_and_minus(hn::MulAdd(splat(square), upper, g[0]), p,
                     hn::MulAdd(splat(square), g[3], g[1]), plus, minus);
      out[kFirst + 2 * k] = plus * splat(1 / slope);
      out[kFirst + 2 * k + 1] = minus * splat((kFirst == 1 ? 1 : -1) / slope);
    });
    out[kSide - 1] = g[kTaps - 1];
  }

  static HWY_INLINE void input(const Vector (&d)[kSide], Vector (&out)[kSide]) {
    const auto all_pairs = [&](int i) {
      constexpr Pair kPair = pair_of(0);
      constexpr float kSquare = kPair.p * kPair.p;
      const Vector upper = hn::MulAdd(splat(kPair.b - kSquare), d[i + 4], d[i + 6]);
      return hn::MulAdd(splat(kPair.c - kSquare * kPair.b), d[i + 2],
                        hn::MulAdd(splat(-kSquare * kPair.c), d[i], upper));
    };
    out[0] = all_pairs(0);
    unroll<3>([&](int k) {
      const auto other_pairs = [&](int i) {
        return hn::MulAdd(splat(pair_of(k).c), d[i],
                          hn::MulAdd(splat(pair_of(k).b), d[i + 2], d[i + 4]));
      };
      plus_and_minus(other_pairs(kFirst + 1), pair_of(k).p, other_pairs(kFirst),
                     out[kFirst + 2 * k], out[kFirst + 2 * k + 1]);
    });
    out[kSide - 1] = all_pairs(kFirst);
  }

  static HWY_INLINE void output(const Vector (&m)[kSide], Vector (&out)[4]) {
    Vector even[3];
    Vector odd[3];
    unroll<3>([&](int k) {
      even[k] = m[kFirst + 2 * k] + m[kFirst + 2 * k + 1];
      odd[k] = m[kFirst + 2 * k] - m[kFirst + 2 * k + 1];
    });
    float powers[3] = {1, 1, 1};
    unroll<4>([&](int i) {
      out[i] = i == 3 ? m[kSide - 1] : i == 0 && kFirst == 1 ? m[0] : zeros();
      unroll<3>([&](int k) {
        out[i] = hn::MulAdd(splat(powers[k]), i % 2 == 0 ? even[k] : odd[k], out[i]);
        powers[k] *= kPoints[k];
      });
    });
  }
};

}  // namespace pellucid::kernels::PELLUCID_ISA
