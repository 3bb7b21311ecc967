// Kernels that rescale each row by its own statistics.

#include "kernels/families.h"
#include "kernels/simd/fold.h"
#include "kernels/simd/vector_math.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// A maximum that may drop a NaN. Softmax meets it again when it sums.
struct QuickMaximum {
  static constexpr float kNeutral = -kInfinity;
  static HWY_INLINE Vector combine(Vector a, Vector b) { return hn::Max(a, b); }
  static HWY_INLINE float finish(Vector x) { return hn::GetLane(hn::MaxOfLanes(kTag, x)); }
};

/// Writes e^(scale (x - largest)) to `y`, and returns the sum of that.
HWY_INLINE float exponentiate(const float* x, int64_t length, float largest, float scale,
                              float* y) {
  const Vector slope = splat(scale * kLog2E);
  const auto exponent = [=](Vector v) { return (v - splat(largest)) * slope; };
  constexpr int64_t kStep = Batch::kSize * kLanes;
  Vector total = zeros();
  int64_t done = 0;
  while (done + kStep <= length) {
    Vector part = zeros();
    for (const int64_t end = lesser(length, done + kRun * kStep); done + kStep <= end;
         done += kStep) {
      const Batch powers = exp2(each(exponent, Several().load(x + done)));
      Several().store(powers, y + done);
      part += (powers.vectors[0] + powers.vectors[1]) + (powers.vectors[2] + powers.vectors[3]);
    }
    total += part;
  }
  for_each_vector(length - done, [&](auto lanes, int64_t i) {
    const Vector power = exp2(exponent(lanes.load(x + done + i)));
    lanes.store(power, y + done + i);
    total += lanes.fill_rest(power, zeros());
  });
  return sum_of(total);
}

HWY_INLINE void log_softmax(const float* x, int64_t length, float largest, float* y) {
  const auto shifted = [=](auto lanes, int64_t i) { return lanes.load(x + i) - splat(largest); };
  // The largest term, 1, stays out of the sum, where it would drown the others.
  const float peaks = fold<Sum>(length, [&](auto lanes, int64_t i) {
    return hn::IfThenElseZero(shifted(lanes, i) == zeros(), splat(1));
  });
  const float others = fold<Sum>(length, [&](auto lanes, int64_t i) {
    return hn::IfThenZeroElse(shifted(lanes, i) == zeros(),
                              exp2(shifted(lanes, i) * splat(kLog2E)));
  });
  const Vector log_total = log1p(splat(others + (peaks - 1)));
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
    const Vector scale = splat(1 / exponentiate(x.data, y.columns, largest, 1, y.data));
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      lanes.store(lanes.load(y.data + i) * scale, y.data + i);
    });
  }
}

HWY_FLATTEN void weigh(const Weighting& how, Block scores, RowWeights* rows) {
  // Without a mask the scale can wait for the exponent, and the first pass has nothing to write.
  const bool is_masked = how.mask.data != nullptr;
  const auto length_of = [&](int64_t r) { return lesser(scores.columns, how.first_sees + r); };
  // Each pass covers all rows, so that one row's closing reduction overlaps the next row's start.
  for (int64_t r = 0; r < scores.rows; ++r) {
    float* row = scores.data + r * scores.stride;
    const auto padded = [=](auto lanes, int64_t i, Vector score) {
      kWhole.store(lanes.fill_rest(score, splat(-kInfinity)), row + i);
      return score;
    };
    if (is_masked) {
      const float* mask = how.mask.data + r * how.mask.stride;
      const Vector scale = splat(how.scale);
      rows[r].peak = fold<QuickMaximum>(length_of(r), [&](auto lanes, int64_t i) {
        return padded(lanes, i, hn::MulAdd(lanes.load(row + i), scale, lanes.load(mask + i)));
      });
    } else {
      rows[r].peak = fold<QuickMaximum>(length_of(r), [&]<typename Lanes>(Lanes lanes, int64_t i) {
        const Vector score = kWhole.load(row + i);
        return hwy::IsSame<Lanes, Whole>() ? score : padded(lanes, i, score);
      });
    }
  }
  for (int64_t r = 0; r < scores.rows; ++r) {
    float* row = scores.data + r * scores.stride;
    const float largest = rows[r].peak == -kInfinity ? 0 : rows[r].peak;
    int64_t weighed = vectors_for(length_of(r)) * kLanes;
    rows[r].total = exponentiate(row, weighed, largest, is_masked ? 1 : how.scale, row);
    if (how.zeroes_nan && __builtin_isnan(rows[r].total) != 0) weighed = 0;
    for (int64_t i = weighed; i < scores.columns; i += kLanes) kWhole.store(zeros(), row + i);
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
