// Pooling, vectorised over channels.

#include "kernels/families.h"
#include "kernels/simd/window.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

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
        results[v] = kAverage ? results[v] + value : maximum(results[v], value);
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

}  // namespace

void pool(const PoolRow& row) {
  row.counts != nullptr ? pool_row<true>(row) : pool_row<false>(row);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
