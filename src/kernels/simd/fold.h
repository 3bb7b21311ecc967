#pragma once

// Reducing a row to one value.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

struct Sum {
  static constexpr float kNeutral = 0;
  static HWY_INLINE Vector combine(Vector a, Vector b) { return a + b; }
  static HWY_INLINE float finish(Vector x) { return sum_of(x); }
};

template <bool kLargest>
struct Extreme {
  static constexpr float kNeutral = kLargest ? -kInfinity : kInfinity;
  static HWY_INLINE Vector combine(Vector a, Vector b) {
    return kLargest ? maximum(a, b) : minimum(a, b);
  }
  static HWY_INLINE float finish(Vector x) {
    if (!hn::AllFalse(kTag, hn::IsNaN(x))) return __builtin_nanf("");
    return hn::GetLane(kLargest ? hn::MaxOfLanes(kTag, x) : hn::MinOfLanes(kTag, x));
  }
};

/// A sum adds at most this many terms to one accumulator before starting another, so that its
/// error grows slowly with its length.
inline constexpr int64_t kRun = 256;

/// Combines `term(lanes, i)` over the vectors of [0, length).
template <typename Kind, typename Term>
HWY_INLINE float fold(int64_t length, const Term& term) {
  constexpr int kAtOnce = 4;  // Independent chains, to hide each step's latency.
  constexpr int64_t kStep = kAtOnce * kLanes;
  const Vector neutral = splat(Kind::kNeutral);
  Vector total = neutral;
  int64_t done = 0;
  while (done + kStep <= length) {
    Vector parts[kAtOnce] = {neutral, neutral, neutral, neutral};
    for (const int64_t end = lesser(length, done + kRun * kStep); done + kStep <= end;
         done += kStep) {
      unroll<kAtOnce>(
          [&](int i) { parts[i] = Kind::combine(parts[i], term(kWhole, done + i * kLanes)); });
    }
    total = Kind::combine(
        total, Kind::combine(Kind::combine(parts[0], parts[1]), Kind::combine(parts[2], parts[3])));
  }
  for_each_vector(length - done, [&](auto lanes, int64_t i) {
    total = Kind::combine(total, lanes.fill_rest(term(lanes, done + i), neutral));
  });
  return Kind::finish(total);
}

template <typename Kind>
HWY_INLINE float fold_row(const float* row, int64_t length) {
  return fold<Kind>(length, [row](auto lanes, int64_t i) { return lanes.load(row + i); });
}

/// Adds the halves of `x` until four lanes remain.
template <typename D>
HWY_INLINE auto fold_to_four(D /*whole*/, hn::Vec<D> x) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return x;
  } else {
    constexpr hn::Half<D> kHalf;
    return fold_to_four(kHalf, hn::LowerHalf(kHalf, x) + hn::UpperHalf(kHalf, x));
  }
}

/// The sums of the lanes of four vectors.
HWY_INLINE auto sums_of(const Vector (&x)[4]) {
  const auto merge = [](Vector a, Vector b) {
    return hn::InterleaveLower(kTag, a, b) + hn::InterleaveUpper(kTag, a, b);
  };
  return fold_to_four(kTag, merge(merge(x[0], x[2]), merge(x[1], x[3])));
}

}  // namespace pellucid::kernels::PELLUCID_ISA
