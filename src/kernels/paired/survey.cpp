// Finds the scales of a constant B, and the columns whose error would show. Where the weights are
// of about one size already, as those of most layers are, their scales are 1, and the GEMM reads
// them in place.

#include "kernels/paired/paired.h"

namespace pellucid::kernels::PELLUCID_ISA::paired {
namespace {

/// Of a column's mean magnitude. Of normally distributed weights, 0.64 times that share is smaller.
constexpr float kSmallWeights[] = {0x1p-13F, 0x1p-9F, 0x1p-5F};
/// A column may have so many times that share, besides kMostSmallWeights.
constexpr float kSmallWeightLatitude[] = {0, 4, 4};
constexpr int kSmallSizes = 3;
/// A column's least spread, over its depth. Normally distributed weights have 0.64.
constexpr float kLeastColumnSpread = 0.125F;
/// A column that is this much larger or smaller than the rows has 1.7 times the error.
constexpr float kColumnLatitude = 3;
/// The same for a step of depth, among the others. It shares its effect with all of them.
constexpr float kDepthLatitude = 6;

/// Adds each step's magnitudes to its equalizer, once each column's add up to 1.
template <typename Load>
HWY_INLINE void weigh_depth(const Load& load, int64_t panel, int64_t depth, float* equalizers) {
  const auto magnitude = [&](int64_t k, int v) {
    return hn::Abs(load(panel + k * kPanelWidth + v * kLanes));
  };
  Vector shares[kPanelVectors] = {zeros(), zeros()};
  for (int64_t k = 0; k < depth; ++k) {
    unroll<kPanelVectors>([&](int v) { shares[v] += magnitude(k, v); });
  }
  for (Vector& share : shares) share = splat(1) / at_least(share, splat(kLeastSquares));
  for (int64_t k = 0; k < depth; ++k) {
    equalizers[k] += sum_of(hn::MulAdd(magnitude(k, 0), shares[0], magnitude(k, 1) * shares[1]));
  }
}

/// Turns the sums of weigh_depth() into equalizers. Returns how many steps have only zeros, which
/// do no harm: their equalizer takes the activation out.
int64_t settle_equalizers(const Survey<float>& survey, int64_t depth) {
  constexpr float kLeast = 0x1p-60F;
  float total = 0;
  int64_t idle = 0;
  for (int64_t k = 0; k < depth; ++k) {
    total += survey.equalizers[k];
    idle += survey.equalizers[k] == 0 ? 1 : 0;
  }
  const float mean = total / static_cast<float>(greater(depth - idle, 1));
  for (int64_t k = 0; k < depth; ++k) {
    float& equalizer = survey.equalizers[k];
    if (equalizer == 0) continue;
    const float size = equalizer / mean;
    const bool is_usual = size >= 1 / kDepthLatitude && size <= kDepthLatitude;
    equalizer = is_usual ? 1 : size < kLeast ? kLeast : size;
    survey.inverse_equalizers[k] = 1 / equalizer;
    if (!is_usual) survey.equalizes = 1;
  }
  return idle;
}

/// Adding this to a magnitude drops the digits that one of has_exact_sums() must not have: those
/// that are neither whole nor among the first 12 of the `largest`.
HWY_INLINE Vector coarsener(Vector largest) {
  const Vector power = hn::And(largest, splat(kInfinity));
  return at_most(power * splat(0x1p12F), splat(0x1p23F));
}

/// Writes the norms of a vector of equalized columns. They are NaN for those that must take the
/// plain method, which are too uneven or out of range, or count and so have exact sums.
template <typename Load>
HWY_INLINE void measure_columns(const Load& load, int64_t first, int64_t depth,
                                const float* inverses, int64_t idle, float* norms) {
  const auto magnitude = [&](int64_t k) { return hn::Abs(load(first + k * kPanelWidth)); };
  Vector largest = zeros();
  Vector total = zeros();
  Vector squares = zeros();
  for (int64_t k = 0; k < depth; ++k) {
    const Vector equalized = magnitude(k) * splat(inverses[k]);
    largest = hn::Max(largest, magnitude(k));
    total += equalized;
    squares = hn::MulAdd(equalized, equalized, squares);
  }
  const auto steps = static_cast<float>(depth - idle);
  const Vector mean = total / splat(steps);
  const Vector coarse = coarsener(largest);
  Vector smalls[kSmallSizes];
  for (Vector& count : smalls) count = splat(static_cast<float>(-idle));
  auto is_fine = hn::FirstN(kTag, 0);
  for (int64_t k = 0; k < depth; ++k) {
    const Vector equalized = magnitude(k) * splat(inverses[k]);
    unroll<kSmallSizes>([&](int i) {
      smalls[i] += hn::IfThenElseZero(equalized < mean * splat(kSmallWeights[i]), splat(1));
    });
    is_fine = hn::Or(is_fine, magnitude(k) + coarse - coarse != magnitude(k));
  }
  const auto in_range = hn::And(squares >= splat(kLeastSquares), squares <= splat(kMostSquares));
  auto suits =
      hn::And(hn::And(in_range, is_fine), total * mean >= squares * splat(kLeastColumnSpread));
  unroll<kSmallSizes>([&](int i) {
    const float usual = kSmallWeightLatitude[i] * kSmallWeights[i] * steps;
    suits = hn::And(suits, smalls[i] <= splat(kMostSmallWeights + usual));
  });
  kWhole.store(hn::IfThenElse(hn::Or(suits, total == zeros()), hn::Sqrt(squares), hn::NaN(kTag)),
               norms);
}

/// The columns' mean norm, within bounds that keep the sums in range.
float common_norm(const Survey<float>& survey, int64_t columns) {
  float total = 0;
  float count = 0;
  for (int64_t column = 0; column < columns; ++column) {
    const float norm = survey.panel_at(column)[column % kPanelWidth];
    total += norm > 0 ? norm : 0;
    count += norm > 0 ? 1 : 0;
  }
  return hn::GetLane(clamp(splat(count > 0 ? total / count : 1), splat(1e-4F), splat(1e4F)));
}

/// Turns a panel's norms into scales, and adds its corrections after them.
template <typename Load>
HWY_INLINE void settle_panel(const Load& load, int64_t panel, int64_t depth,
                             const Survey<float>& survey, float* scales) {
  Vector factors[kPanelVectors];
  unroll<kPanelVectors>([&](int v) {
    const Vector size = kWhole.load(scales + v * kLanes) / splat(survey.norm);
    const auto is_usual =
        hn::And(size >= splat(1 / kColumnLatitude), size <= splat(kColumnLatitude));
    const Vector scale = hn::IfThenElse(is_usual, splat(1), size);
    kWhole.store(scale, scales + v * kLanes);
    factors[v] = inverse_or_zero(scale);
  });
  const auto weight = [&](int64_t k, int v) {
    return k < depth ? scaled_weight(load(panel + k * kPanelWidth + v * kLanes),
                                     survey.inverse_equalizers[k], factors[v])
                     : zeros();
  };
  const Division slices = slices_of(depth);
  int64_t k = 0;
  for (int64_t slice = 0; slice < slices.parts; ++slice) {
    Vector corrections[kPanelVectors] = {zeros(), zeros()};
    for (const int64_t end = k + slices.size_of(slice) * kLanes; k < end; k += 2 * kPanelVectors) {
      unroll<kPanelVectors>([&](int v) {
        corrections[v] =
            hn::NegMulAdd(weight(k + 2 * v, v), weight(k + 2 * v + 1, v), corrections[v]);
      });
    }
    unroll<kPanelVectors>([&](int v) {
      kWhole.store(corrections[v], scales + (1 + slice) * kPanelWidth + v * kLanes);
    });
  }
}

}  // namespace

int64_t survey_size(int64_t depth, int64_t columns) {
  return kLanes + 2 * vectors_for(depth) * kLanes +
         whole_columns(columns) * (1 + slices_of(depth).parts);
}

HWY_FLATTEN int64_t survey(const Gemm& gemm, float* data) {
  const int64_t depth = gemm.depth;
  const int64_t columns = whole_columns(gemm.c.columns);
  const Survey found(data, depth);
  int64_t paired = 0;
  with_weights(gemm, [&](const auto& load) {
    const auto for_each_panel = [&](const auto& body) {
      for (int64_t column = 0; column < columns; column += kPanelWidth) {
        body(column * depth, found.panel_at(column));
      }
    };
    for_each_panel(
        [&](int64_t panel, float*) { weigh_depth(load, panel, depth, found.equalizers); });
    const int64_t idle = settle_equalizers(found, depth);
    for_each_panel([&](int64_t panel, float* norms) {
      for (int64_t i = 0; i < kPanelWidth; i += kLanes) {
        measure_columns(load, panel + i, depth, found.inverse_equalizers, idle, norms + i);
      }
    });
    found.norm = common_norm(found, columns);
    for_each_panel([&](int64_t panel, float* scales) {
      if (!can_pair(scales)) return;
      settle_panel(load, panel, depth, found, scales);
      paired += kPanelWidth;
    });
  });
  return paired;
}

}  // namespace pellucid::kernels::PELLUCID_ISA::paired
