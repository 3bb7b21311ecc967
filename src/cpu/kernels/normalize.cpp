// Kernels that rescale each row by its own statistics.

#include "cpu/kernels/families.h"
#include "cpu/kernels/fold.h"
#include "cpu/kernels/vector_math.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// A maximum that may drop a NaN. Softmax meets it again when it sums.
struct QuickMaximum {
  static constexpr float kNeutral = -kInfinity;
  static HWY_INLINE Vector combine(Vector a, Vector b) { return hn::Max(a, b); }
  static HWY_INLINE float finish(Vector x) { return hn::GetLane(hn::MaxOfLanes(kTag, x)); }
};

/// Writes e^(x - largest) to `y`, and returns the sum of that.
HWY_INLINE float exponentiate(const float* x, int64_t length, float largest, float* y) {
  const auto exponent = [=](Vector v) { return (v - splat(largest)) * splat(kLog2E); };
  for_each_batch(length, [&](auto lanes, int64_t i) {
    lanes.store(exp2(each(exponent, lanes.load(x + i))), y + i);
  });
  return fold_row<Sum>(y, length);
}

HWY_INLINE void log_softmax(const float* x, int64_t length, float largest, float* y) {
  const auto shifted = [=](auto lanes, int64_t i) { return lanes.load(x + i) - splat(largest); };
  const Vector log_total = log(splat(fold<Sum>(
      length, [&](auto lanes, int64_t i) { return exp2(shifted(lanes, i) * splat(kLog2E)); })));
  for_each_vector(
      length, [&](auto lanes, int64_t i) { lanes.store(shifted(lanes, i) - log_total, y + i); });
}

}  // namespace

HWY_FLATTEN void softmax(bool logarithm, Source x, Block y) {
  for (int64_t row = 0; row < y.rows; ++row, x.data += x.stride, y.data += y.stride) {
    const float largest = fold_row<QuickMaximum>(x.data, y.columns);
    if (logarithm) {
      log_softmax(x.data, y.columns, largest, y.data);
      continue;
    }
    const Vector scale = splat(1 / exponentiate(x.data, y.columns, largest, y.data));
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      lanes.store(lanes.load(y.data + i) * scale, y.data + i);
    });
  }
}

HWY_FLATTEN void weigh(const Weighting& how, Block scores, float* factors) {
  const Vector scale = splat(how.scale);
  const int64_t length = scores.columns;
  // Each pass covers all rows, so that one row's closing reduction overlaps the next row's start.
  for (int64_t r = 0; r < scores.rows; ++r) {
    float* row = scores.data + r * scores.stride;
    const auto largest_with = [&](const auto& mask_at) {
      return fold<QuickMaximum>(length, [&](auto lanes, int64_t i) {
        const Vector score = hn::MulAdd(lanes.load(row + i), scale, mask_at(lanes, i));
        kWhole.store(lanes.fill_rest(score, splat(-kInfinity)), row + i);
        return score;
      });
    };
    const float* mask = how.mask.data == nullptr ? nullptr : how.mask.data + r * how.mask.stride;
    factors[r] = mask == nullptr
                     ? largest_with([](auto, int64_t) { return zeros(); })
                     : largest_with([=](auto lanes, int64_t i) { return lanes.load(mask + i); });
  }
  for (int64_t r = 0; r < scores.rows; ++r) {
    float* row = scores.data + r * scores.stride;
    factors[r] = 1 / exponentiate(row, vectors_for(length) * kLanes, factors[r], row);
    if (how.zeroes_nan && __builtin_isnan(factors[r]) != 0) {
      for (int64_t i = 0; i < length; i += kLanes) kWhole.store(zeros(), row + i);
      factors[r] = 1;
    }
  }
}

HWY_FLATTEN void normalize(const Normalization& how, Source x, Block y) {
  const auto count = static_cast<float>(y.columns);
  for (int64_t row = 0; row < y.rows; ++row, x.data += x.stride, y.data += y.stride) {
    // The mean is taken around the first value, and the variance around the mean: a large offset
    // then cancels exactly instead of drowning the differences.
    const Vector pivot = splat(how.centers ? x.data[0] : 0);
    const auto around_pivot = [&](auto lanes, int64_t i) { return lanes.load(x.data + i) - pivot; };
    const Vector mean = splat(how.centers ? fold<Sum>(y.columns, around_pivot) / count : 0);
    const auto deviation = [&](auto lanes, int64_t i) { return around_pivot(lanes, i) - mean; };
    const float squares = fold<Sum>(y.columns, [&](auto lanes, int64_t i) {
      return deviation(lanes, i) * deviation(lanes, i);
    });
    const Vector factor = splat(1) / hn::Sqrt(splat(squares / count + how.epsilon));

    const float* scale = how.scale;
    const float* shift = how.shift;
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      lanes.store(hn::MulAdd(deviation(lanes, i) * factor, lanes.load(scale + i),
                             shift == nullptr ? zeros() : lanes.load(shift + i)),
                  y.data + i);
    });
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
