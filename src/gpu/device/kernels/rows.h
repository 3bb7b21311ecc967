#pragma once

// Kernels in which a team of threads shares each row. A team has two functions:
//
//   float fold(length, start, term, combine)   combines term(i) for every i, and tells all lanes
//   void for_each(length, body)                calls body(i) once for every i

#include "gpu/device/kernels/elementwise.h"

namespace pellucid::gpu {

inline constexpr uint32_t kWarp = 32;
inline constexpr uint32_t kBlock = 256;

/// The middle axis of a dense [outer, length, inner].
struct Rows {
  /// outer * inner
  uint32_t count = 1;
  uint32_t length = 1;
  Divisor inner;

  PELLUCID_HOST_DEVICE int64_t start(uint32_t row) const {
    const uint32_t column = inner.split(row);
    return int64_t{row} * length * inner.value() + column;
  }
  /// From the row's start.
  PELLUCID_HOST_DEVICE int64_t offset(uint32_t i) const { return int64_t{i} * inner.value(); }

  /// The threads of a team. Neighbouring threads should read neighbouring elements, which are those
  /// of other rows unless `inner` is 1. Long rows are shared all the same, to keep the sums short.
  uint32_t lanes() const {
    if (length <= (inner.value() == 1 ? 8 : 512)) return 1;
    return length <= 1024 ? kWarp : kBlock;
  }
};

/// One lane's share of a fold, in two levels, since a long sum of floats drifts.
template <typename Term, typename Combine>
PELLUCID_HOST_DEVICE float fold_lane(uint32_t lane, uint32_t lanes, uint32_t length, float start,
                                     const Term& term, const Combine& combine) {
  constexpr int kTermsOfPart = 128;
  float whole = start;
  for (uint32_t i = lane; i < length;) {
    float part = start;
    for (int terms = 0; terms < kTermsOfPart && i < length; ++terms, i += lanes)
      part = combine(part, term(i));
    whole = combine(whole, part);
  }
  return whole;
}

template <typename Team, typename Term>
PELLUCID_HOST_DEVICE float sum_of(const Team& team, uint32_t length, const Term& term) {
  return team.fold(length, 0.0F, term, [](float a, float b) { return a + b; });
}

template <typename Team, typename Term>
PELLUCID_HOST_DEVICE float maximum_of(const Team& team, uint32_t length, const Term& term) {
  return team.fold(length, -INFINITY, term, [](float a, float b) { return maximum(a, b); });
}

/// One output for each row.
struct Reduction {
  enum class Kind : uint8_t { kSum, kMean, kMax, kMin, kL1, kL2, kSumOfSquares };

  Rows rows;
  Kind kind = Kind::kSum;

  template <typename Team>
  PELLUCID_HOST_DEVICE void compute(uint32_t row, const Team& team, const Pointers& at) const {
    const float* x = at.in(0) + rows.start(row);
    float result = 0;
    if (kind == Kind::kMax || kind == Kind::kMin) {
      const float sign = kind == Kind::kMax ? 1 : -1;
      result = sign *
               maximum_of(team, rows.length, [&](uint32_t i) { return sign * x[rows.offset(i)]; });
    } else {
      result = sum_of(team, rows.length, [&](uint32_t i) {
        const float value = x[rows.offset(i)];
        if (kind == Kind::kL2 || kind == Kind::kSumOfSquares) return value * value;
        return kind == Kind::kL1 ? std::abs(value) : value;
      });
    }
    if (kind == Kind::kMean) result /= static_cast<float>(rows.length);
    if (kind == Kind::kL2) result = std::sqrt(result);
    team.for_each(1, [&](uint32_t) { at.out()[row] = result; });
  }
};

struct Softmax {
  Rows rows;
  bool gives_logarithm = false;

  template <typename Team>
  PELLUCID_HOST_DEVICE void compute(uint32_t row, const Team& team, const Pointers& at) const {
    const float* x = at.in(0) + rows.start(row);
    float* y = at.out() + rows.start(row);
    const float most = maximum_of(team, rows.length, [&](uint32_t i) { return x[rows.offset(i)]; });
    const auto shifted = [&](uint32_t i) { return x[rows.offset(i)] - most; };
    if (!gives_logarithm) {
      const float sum = sum_of(team, rows.length, [&](uint32_t i) { return std::exp(shifted(i)); });
      team.for_each(rows.length,
                    [&](uint32_t i) { y[rows.offset(i)] = std::exp(shifted(i)) / sum; });
      return;
    }
    // The largest term is 1. Added to that, the others would lose the digits of a result near zero.
    const float ones =
        sum_of(team, rows.length, [&](uint32_t i) { return shifted(i) == 0 ? 1.0F : 0.0F; });
    const float rest = sum_of(
        team, rows.length, [&](uint32_t i) { return shifted(i) == 0 ? 0 : std::exp(shifted(i)); });
    const float logarithm = std::log1p(ones - 1 + rest);
    team.for_each(rows.length, [&](uint32_t i) { y[rows.offset(i)] = shifted(i) - logarithm; });
  }
};

/// Layer or RMS normalisation. Inputs: x, and a scale and a bias of one row, which may be null.
struct Normalization {
  Rows rows;
  bool centers = true;
  float epsilon = 0;

  template <typename Team>
  PELLUCID_HOST_DEVICE void compute(uint32_t row, const Team& team, const Pointers& at) const {
    const float* x = at.in(0) + rows.start(row);
    float* y = at.out() + rows.start(row);
    const auto mean_of = [&](const auto& term) {
      return sum_of(team, rows.length, term) / static_cast<float>(rows.length);
    };
    // Counting from the first element keeps the digits that a large mean would take.
    const float origin = centers ? x[0] : 0;
    const auto shifted = [&](uint32_t i) { return x[rows.offset(i)] - origin; };
    const float mean = centers ? mean_of(shifted) : 0;
    const auto square = [&](uint32_t i) { return (shifted(i) - mean) * (shifted(i) - mean); };
    const float factor = 1 / std::sqrt(mean_of(square) + epsilon);
    team.for_each(rows.length, [&](uint32_t i) {
      float value = (shifted(i) - mean) * factor;
      if (at.in(1) != nullptr) value *= at.in(1)[i];
      if (at.in(2) != nullptr) value += at.in(2)[i];
      y[rows.offset(i)] = value;
    });
  }
};

}  // namespace pellucid::gpu
