#include "cpu/indexing/sampling_loops.h"

#include <algorithm>
#include <cmath>

#include "ops/nn/stencil.h"

namespace pellucid::cpu {
namespace {

using Padding = ImageSampling::Padding;

constexpr int64_t kPointsAtOnce = 128;
constexpr int kMostAxisTaps = 4;
/// Of a cubic in two axes. One in three has four times as many, and so a quarter of the points.
constexpr int64_t kMostEntries = 16 * kPointsAtOnce;

template <typename T>
using PerPoint = std::array<T, kPointsAtOnce>;

/// One axis's taps. A tap that reads nothing has no weight, and a position inside all the same.
struct AxisTable {
  std::array<PerPoint<int32_t>, kMostAxisTaps> positions;
  std::array<PerPoint<float>, kMostAxisTaps> weights;
};

/// The same for all axes: `points` entries for each tap.
struct TapTable {
  int64_t points = 0;
  int64_t taps = 0;
  std::array<int32_t, kMostEntries> positions;
  std::array<float, kMostEntries> weights;
  /// A point is the element of its heaviest tap times the sum of its weights, plus the weighted
  /// differences from that element. So a flat region keeps its value, though weights are rounded.
  PerPoint<int32_t> anchors;
  PerPoint<float> totals;
};

/// Coordinates are in double and follow the reference kernel's formulas, so that both choose the
/// same elements.
void find_axis_taps(const ImageSampling& how, int axis, const float* grid, int64_t count,
                    AxisTable& table) {
  const auto size = static_cast<double>(how.sizes[axis]);
  const double reach = (how.aligns_corners ? size - 1 : size) / 2;
  const int64_t rank = how.rank;
  const float* coordinates = grid + (rank - 1 - axis);
  PerPoint<double> at;
  PerPoint<double> below;
  for (int64_t i = 0; i < count; ++i) {
    const double exact = coordinates[i * rank] * reach + (size - 1) / 2;
    const double bounded = exact > 0x1p52 ? 0x1p52 : exact;
    at[i] = bounded < -0x1p52 ? -0x1p52 : bounded;
  }
  if (how.taps == 1) {
    for (int64_t i = 0; i < count; ++i) {
      const double rounded = static_cast<float>(at[i]);
      below[i] = std::rint(std::abs(at[i]) < 0x1p22 ? rounded : at[i]);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) below[i] = std::floor(at[i]);
  }

  for (int tap = 0; tap < how.taps; ++tap) {
    const int shift = tap - (how.taps - 1) / 2;
    PerPoint<double> positions;
    PerPoint<double> weights;
    for (int64_t i = 0; i < count; ++i) positions[i] = below[i] + shift;
    // A NaN has a weight of NaN, but no nearest element.
    if (how.taps == 1) {
      for (int64_t i = 0; i < count; ++i) weights[i] = std::isnan(at[i]) ? 0 : 1;
    } else if (how.taps == 2) {
      for (int64_t i = 0; i < count; ++i) weights[i] = 1 - std::abs(positions[i] - at[i]);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        weights[i] =
            std::isnan(at[i]) ? at[i] : cubic_weight(std::abs(positions[i] - at[i]), -0.75);
      }
    }
    if (how.padding == Padding::kZeros) {
      for (int64_t i = 0; i < count; ++i) {
        const double weight = weights[i];
        const double position = positions[i];
        const bool is_outside = (position < 0) | (position >= size);
        weights[i] = is_outside ? 0 : weight;
      }
    } else if (how.padding == Padding::kReflection && size > 1) {
      const double period = 4 * reach;
      const double mirror = how.aligns_corners ? period : period - 1;
      for (int64_t i = 0; i < count; ++i) {
        const double phase = positions[i] - std::floor(positions[i] / period) * period;
        positions[i] = phase < size ? phase : mirror - phase;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const double positive = positions[i] > 0 ? positions[i] : 0;
      table.positions[tap][i] = static_cast<int32_t>(positive < size - 1 ? positive : size - 1);
      table.weights[tap][i] = static_cast<float>(weights[i]);
    }
  }

  // Taps that the padding has brought together become one, so that a border keeps its exact value.
  for (int tap = 1; how.padding != Padding::kZeros && tap < how.taps; ++tap) {
    for (int earlier = 0; earlier < tap; ++earlier) {
      for (int64_t i = 0; i < count; ++i) {
        const float weight = table.weights[tap][i];
        const bool joins = table.positions[tap][i] == table.positions[earlier][i];
        table.weights[earlier][i] += joins ? weight : 0;
        table.weights[tap][i] = joins ? 0 : weight;
      }
    }
  }
}

void find_anchors(TapTable& table) {
  const int64_t count = table.points;
  PerPoint<float> heaviest{};
  std::fill_n(table.totals.begin(), count, 0.0F);
  std::copy_n(table.positions.begin(), count, table.anchors.begin());
  for (int64_t tap = 0; tap < table.taps; ++tap) {
    for (int64_t i = 0; i < count; ++i) {
      const float weight = table.weights[tap * count + i];
      const int32_t position = table.positions[tap * count + i];
      const int32_t anchor = table.anchors[i];
      table.anchors[i] = std::abs(weight) > heaviest[i] ? position : anchor;
      heaviest[i] = std::max(heaviest[i], std::abs(weight));
      table.totals[i] += weight;
    }
  }
  constexpr float kRoundingOfTotal = 0x1p-20F;
  for (int64_t i = 0; i < count; ++i) {
    const float total = table.totals[i];
    table.totals[i] = std::abs(total - 1) < kRoundingOfTotal ? 1 : total;
  }
}

void find_taps(const ImageSampling& how, const float* grid, int64_t count, TapTable& table) {
  table.points = count;
  table.taps = 1;
  std::fill_n(table.positions.begin(), count, 0);
  std::fill_n(table.weights.begin(), count, 1.0F);
  AxisTable along;
  for (int axis = 0; axis < how.rank; ++axis) {
    find_axis_taps(how, axis, grid, count, along);
    const auto size = static_cast<int32_t>(how.sizes[axis]);
    // The taps so far are overwritten last.
    for (int tap = how.taps; tap-- > 0;) {
      for (int64_t outer = 0; outer < table.taps; ++outer) {
        const int64_t from = outer * count;
        const int64_t to = (tap * table.taps + outer) * count;
        for (int64_t i = 0; i < count; ++i) {
          const float a = table.weights[from + i];
          const float b = along.weights[tap][i];
          const bool reads_nothing = (a == 0) | (b == 0);
          table.weights[to + i] = reads_nothing ? 0 : a * b;
          table.positions[to + i] = table.positions[from + i] * size + along.positions[tap][i];
        }
      }
    }
    table.taps *= how.taps;
  }
  if (table.taps > 1) find_anchors(table);
}

/// For results that are not finite. It leaves out the taps without weight, which would bring in a
/// NaN from an element that is not finite.
float careful_sum(const TapTable& table, int64_t point, const float* x, int64_t stride) {
  float sum = 0;
  for (int64_t at = point; at < table.taps * table.points; at += table.points) {
    if (table.weights[at] != 0) sum += table.weights[at] * x[table.positions[at] * stride];
  }
  return sum;
}

bool are_finite(const float* y, int64_t count) {
  int32_t others = 0;
  for (int64_t i = 0; i < count; ++i) others |= std::isfinite(y[i]) ? 0 : -1;
  return others == 0;
}

void sample_plane(const TapTable& table, const float* __restrict x, float* __restrict y) {
  const int64_t count = table.points;
  if (table.taps == 1) {
    for (int64_t i = 0; i < count; ++i) {
      const float value = x[table.positions[i]];
      y[i] = table.weights[i] != 0 ? value : 0;
    }
    return;
  }
  PerPoint<float> anchors;
  for (int64_t i = 0; i < count; ++i) anchors[i] = x[table.anchors[i]];
  std::fill_n(y, count, 0.0F);
  for (int64_t tap = 0; tap < table.taps; tap += 4) {
    const int32_t* positions = &table.positions[tap * count];
    const float* weights = &table.weights[tap * count];
    for (int64_t i = 0; i < count; ++i) {
      float sum = y[i];
      for (int k = 0; k < 4; ++k)
        sum += weights[k * count + i] * (x[positions[k * count + i]] - anchors[i]);
      y[i] = sum;
    }
  }
  for (int64_t i = 0; i < count; ++i) y[i] += anchors[i] * table.totals[i];
  if (are_finite(y, count)) return;
  for (int64_t i = 0; i < count; ++i)
    y[i] = std::isfinite(y[i]) ? y[i] : careful_sum(table, i, x, 1);
}

void sample_pixels(const kernels::Kernels& kernels, const TapTable& table, int64_t channels,
                   const float* x, float* y) {
  if (table.taps == 1) {
    for (int64_t point = 0; point < table.points; ++point, y += channels) {
      table.weights[point] != 0 ? std::copy_n(x + table.positions[point] * channels, channels, y)
                                : std::fill_n(y, channels, 0.0F);
    }
    return;
  }
  const bool all_finite = kernels.blend_pixels({.image = x,
                                                .channels = channels,
                                                .taps = table.taps,
                                                .points = table.points,
                                                .positions = table.positions.data(),
                                                .weights = table.weights.data(),
                                                .anchors = table.anchors.data(),
                                                .totals = table.totals.data(),
                                                .output = y});
  for (int64_t point = 0; !all_finite && point < table.points; ++point, y += channels) {
    for (int64_t c = 0; c < channels; ++c)
      y[c] = std::isfinite(y[c]) ? y[c] : careful_sum(table, point, x + c, channels);
  }
}

}  // namespace

void sample_image(const kernels::Kernels& kernels, const ImageSampling& how, const float* image,
                  const float* grid, int64_t begin, int64_t end, float* result) {
  int64_t plane = 1;
  int64_t taps = 1;
  for (int axis = 0; axis < how.rank; ++axis) {
    plane *= how.sizes[axis];
    taps *= how.taps;
  }
  const int64_t at_once = std::min(kPointsAtOnce, kMostEntries / taps);
  TapTable table;
  for (int64_t first = begin; first < end; first += at_once) {
    find_taps(how, grid + first * how.rank, std::min(at_once, end - first), table);
    if (how.has_channels_last) {
      sample_pixels(kernels, table, how.channels, image, result + first * how.channels);
      continue;
    }
    for (int64_t c = 0; c < how.channels; ++c) {
      sample_plane(table, image + c * plane, result + c * how.points + first);
    }
  }
}

}  // namespace pellucid::cpu
