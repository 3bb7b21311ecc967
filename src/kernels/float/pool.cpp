// Pooling, vectorised over channels or along the rows of a plane.

#include "kernels/families.h"
#include "kernels/simd/window.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <bool kAverage>
HWY_INLINE Vector pooled(Vector a, Vector b) {
  return kAverage ? a + b : maximum(a, b);
}

/// kVectors vectors of one output pixel, from `channel` on.
template <bool kAverage, int kVectors, typename Lanes>
HWY_INLINE void pool_vectors(const PoolRow& row, int64_t x, const Taps& taps, int64_t channel,
                             Lanes lanes) {
  const RowWindow& window = row.window;
  Vector results[kVectors];
  unroll<kVectors>([&](int v) { results[v] = splat(kAverage ? 0 : -kInfinity); });
  for (int64_t y = 0; y < row.input.count; ++y) {
    for (int64_t k = taps.begin; k < taps.end; ++k) {
      const float* from =
          row.input.data + row.input.offsets[y] +
          (taps.origin + k * window.dilation) * (window.channels + window.input_gap) + channel;
      unroll<kVectors>([&](int v) {
        const Vector value = lanes.load(from + v * kLanes);
        results[v] = pooled<kAverage>(results[v], value);
      });
    }
  }
  unroll<kVectors>([&](int v) {
    if constexpr (kAverage) results[v] /= splat(row.row_count * row.counts[x]);
    lanes.store(results[v],
                row.output + x * (window.channels + window.output_gap) + channel + v * kLanes);
  });
}

template <bool kAverage>
HWY_FLATTEN void pool_row(const PoolRow& row) {
  constexpr int kAtOnce = 4;
  const int64_t channels = row.window.channels;
  for (int64_t x = 0; x < row.window.output_width; ++x) {
    const Taps taps(row.window, x);
    int64_t done = 0;
    for (; done + kAtOnce * kLanes <= channels; done += kAtOnce * kLanes) {
      pool_vectors<kAverage, kAtOnce>(row, x, taps, done, kWhole);
    }
    for_each_vector(channels - done, [&](auto lanes, int64_t i) {
      pool_vectors<kAverage, 1>(row, x, taps, done + i, lanes);
    });
  }
}

/// Pools `count` runs that lie `step` apart, kVectors vectors of each.
template <bool kAverage, int kVectors, typename Lanes>
HWY_INLINE void pool_runs(const float* from, int64_t count, int64_t step, Lanes lanes,
                          Vector (&results)[kVectors]) {
  unroll<kVectors>([&](int v) { results[v] = lanes.load(from + v * kLanes); });
  for (; count > 1; --count) {
    from += step;
    unroll<kVectors>(
        [&](int v) { results[v] = pooled<kAverage>(results[v], lanes.load(from + v * kLanes)); });
  }
}

template <bool kAverage>
HWY_FLATTEN void pool_down(const PoolBand& band) {
  const int64_t width = band.window.input_width;
  const int64_t step = band.row_step;
  for (int64_t r = 0; r < band.padded.rows; ++r) {
    const float* from = band.plane + band.tops[r];
    const int64_t height = band.heights[r];
    float* to = band.padded.data + r * band.padded.stride + band.window.pad;
    const auto pool_at = [&]<int kVectors>(auto lanes, int64_t i) {
      Vector results[kVectors];
      pool_runs<kAverage>(from + i, height, step, lanes, results);
      unroll<kVectors>([&](int v) { lanes.store(results[v], to + i + v * kLanes); });
    };
    int64_t done = 0;
    for (; done + 4 * kLanes <= width; done += 4 * kLanes)
      pool_at.template operator()<4>(kWhole, done);
    for_each_vector(width - done, [&](auto lanes, int64_t i) {
      pool_at.template operator()<1>(lanes, done + i);
    });
  }
}

/// A vector of outputs from a padded row. Every position is pooled, and the stride picks some.
/// kStride is 0 where it may be any.
template <bool kAverage, int kStride>
HWY_INLINE Vector pool_outputs(const float* from, const RowWindow& window) {
  Vector results[kStride == 2 ? 2 : 1];
  if constexpr (kStride == 0) {
    float all[kLanes * kLanes];
    for (int64_t i = 0; i < window.stride * kLanes; i += kLanes) {
      pool_runs<kAverage>(from + i, window.size, window.dilation, kWhole, results);
      kWhole.store(results[0], all + i);
    }
    for (int64_t i = 1; i < kLanes; ++i) all[i] = all[i * window.stride];
    return kWhole.load(all);
  } else {
    pool_runs<kAverage>(from, window.size, window.dilation, kWhole, results);
    return kStride == 2 ? hn::ConcatEven(kTag, results[kStride - 1], results[0]) : results[0];
  }
}

template <bool kAverage, int kStride>
HWY_FLATTEN void pool_across(const PoolBand& band) {
  const RowWindow window = band.window;
  const float* counts = band.counts;
  for (int64_t r = 0; r < band.padded.rows; ++r) {
    const float* from = band.padded.data + r * band.padded.stride;
    float* to = band.output + r * window.output_width;
    const Vector row_count = splat(kAverage ? band.row_counts[r] : 1);
    for_each_vector(window.output_width, [&](auto lanes, int64_t i) {
      Vector result = pool_outputs<kAverage, kStride>(from + i * window.stride, window);
      // One division, as two would round twice.
      if constexpr (kAverage) result /= row_count * lanes.load(counts + i);
      lanes.store(result, to + i);
    });
  }
}

/// All rows go down before any goes across, since a load that straddles two fresh stores waits for
/// both to reach the cache.
template <bool kAverage>
void pool_down_and_across(const PoolBand& band) {
  pool_down<kAverage>(band);
  if (band.window.stride == 1) return pool_across<kAverage, 1>(band);
  band.window.stride == 2 ? pool_across<kAverage, 2>(band) : pool_across<kAverage, 0>(band);
}

}  // namespace

void pool_band(const PoolBand& band) {
  band.counts != nullptr ? pool_down_and_across<true>(band) : pool_down_and_across<false>(band);
}

void pool(const PoolRow& row) {
  row.counts != nullptr ? pool_row<true>(row) : pool_row<false>(row);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
