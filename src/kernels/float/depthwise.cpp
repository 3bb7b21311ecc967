// Depthwise convolution, vectorised over channels.

#include "kernels/float/epilogue.h"
#include "kernels/simd/window.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Eight sums, a row of up to seven weights and one input fill 16 registers.
constexpr int kSums = 8;

/// Neighbouring outputs, which share their inputs, from `x` on, for kVectors vectors of channels at
/// a time. At a border some of either are not there. With a dilation, neighbours are that far
/// apart.
template <int kSize, int kStride, int kVectors, bool kAtBorder>
HWY_FLATTEN HWY_NOINLINE void convolve_pixels(const DepthwiseRow& row, int64_t x,
                                              int64_t first_channel) {
  constexpr int kPixels = kSums / kVectors;
  constexpr int kColumns = (kPixels - 1) * kStride + kSize;
  const int64_t channels = row.window.channels;
  const int64_t origin = x * kStride - row.window.pad;
  const int64_t dilation = row.window.dilation;
  const auto steps_in = [&](int64_t distance) {
    return !kAtBorder || dilation == 1 ? distance
                                       : (greater(distance, 0) + dilation - 1) / dilation;
  };
  const int64_t first_column = kAtBorder ? greater(steps_in(-origin), 0) : 0;
  const int64_t end_column = steps_in(row.window.input_width - origin);
  const int64_t pixels = steps_in(row.window.output_width - x);
  const int64_t input_pixel = channels + row.window.input_gap;
  const int64_t output_pixel = channels + row.window.output_gap;
  const int64_t step = dilation * input_pixel;
  const int64_t start = origin * input_pixel + first_column * step;
  const WindowRows input = row.input;
  const int64_t weights_stride = row.weights_stride;
  const float* residual = row.epilogue.residual;
  float* output = row.output;
  const Bounds bounds = bounds_of(row.epilogue);

  const int64_t block =
      first_channel % kLanes == 0 ? first_channel / kLanes : vectors_for(channels);
  const float* filter = row.weights + block * weights_stride;
  for (int64_t c = first_channel; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
    Vector sums[kVectors][kPixels];
    unroll<kVectors>([&](int v) {
      const Vector bias = bias_at(row.epilogue, kWhole, c + v * kLanes);
      unroll<kPixels>([&](int p) { sums[v][p] = bias; });
    });

    for (int64_t y = 0; y < input.count; ++y) {
      Vector weights[kVectors][kSize];
      unroll<kVectors * kSize>([&](int i) {
        weights[i / kSize][i % kSize] =
            kWhole.load(filter + i / kSize * weights_stride + (y * kSize + i % kSize) * kLanes);
      });
      const float* from = input.data + input.offsets[y] + start + c;
      unroll<kColumns>([&](int column) {
        if (kAtBorder && (column < first_column || column >= end_column)) return;
        unroll<kVectors>([&](int v) {
          const Vector value = in_register(kWhole.load(from + v * kLanes));
          unroll<kPixels>([&](int p) {
            const int k = column - p * kStride;
            if (k >= 0 && k < kSize) sums[v][p] = hn::MulAdd(value, weights[v][k], sums[v][p]);
          });
        });
        from += step;
        asm("" : "+r"(from));  // One pointer that moves, not a spilled one for each column.
      });
    }
    filter += kVectors * weights_stride;

    const auto for_each_sum = [&](const auto& body) {
      unroll<kPixels>([&](int p) {
        if (kAtBorder && p >= pixels) return;
        unroll<kVectors>(
            [&](int v) { body(sums[v][p], (x + p * dilation) * output_pixel + c + v * kLanes); });
      });
    };
    if (residual != nullptr) {
      for_each_sum([&](Vector& sum, int64_t at) { sum += kWhole.load(residual + at); });
    }
    if (bounds.clamps) {
      for_each_sum([&](Vector sum, int64_t at) { kWhole.store(bounds.clamped(sum), output + at); });
    } else if (bounds.rounds) {
      for_each_sum([&](Vector sum, int64_t at) { kWhole.store(bounds.rounded(sum), output + at); });
    } else {
      for_each_sum([&](Vector sum, int64_t at) { kWhole.store(sum, output + at); });
    }
  }
}

/// Does the channels from `first` as far as they fill kVectors vectors, and returns where they end.
template <int kSize, int kStride, int kVectors>
int64_t convolve_row(const DepthwiseRow& row, int64_t first) {
  constexpr int kPixels = kSums / kVectors;
  const RowWindow& window = row.window;
  const int64_t last = window.channels - (window.channels - first) % (kVectors * kLanes);
  const int64_t dilation = window.dilation;
  if (window.size != kSize || window.stride != kStride || last == first) return first;
  if (dilation > 1 && (kStride > 1 || window.output_width < 3 * dilation)) return first;
  for (int64_t phase = 0; phase < dilation; ++phase) {
    for (int64_t x = phase; x < window.output_width; x += kPixels * dilation) {
      const int64_t last_pixel = x + (kPixels - 1) * dilation;
      const int64_t last_column = last_pixel * kStride + (kSize - 1) * dilation - window.pad;
      if (x * kStride >= window.pad && last_column < window.input_width &&
          last_pixel < window.output_width) {
        convolve_pixels<kSize, kStride, kVectors, false>(row, x, first);
      } else {
        convolve_pixels<kSize, kStride, kVectors, true>(row, x, first);
      }
    }
  }
  return last;
}

int64_t convolve_vectors(const DepthwiseRow& row, int64_t first) {
  first = convolve_row<3, 1, 1>(row, first);
  first = convolve_row<3, 2, 1>(row, first);
  first = convolve_row<5, 1, 1>(row, first);
  first = convolve_row<5, 2, 1>(row, first);
  first = convolve_row<7, 1, 1>(row, first);
  return convolve_row<7, 2, 1>(row, first);
}

/// One output of any window, for kVectors vectors of channels from `c`.
template <int kVectors, typename Lanes>
HWY_INLINE void convolve_pixel(const DepthwiseRow& row, int64_t x, const Taps& taps, int64_t c,
                               Lanes lanes) {
  const RowWindow& window = row.window;
  const float* filter = row.weights + c / kLanes * row.weights_stride;
  Vector sums[kVectors];
  unroll<kVectors>([&](int v) { sums[v] = bias_at(row.epilogue, lanes, c + v * kLanes); });
  for (int64_t y = 0; y < row.input.count; ++y) {
    for (int64_t k = taps.begin; k < taps.end; ++k) {
      const float* from =
          row.input.data + row.input.offsets[y] +
          (taps.origin + k * window.dilation) * (window.channels + window.input_gap) + c;
      const float* weights = filter + (y * window.size + k) * kLanes;
      unroll<kVectors>([&](int v) {
        sums[v] = hn::MulAdd(lanes.load(from + v * kLanes),
                             kWhole.load(weights + v * row.weights_stride), sums[v]);
      });
    }
  }
  const Bounds bounds = bounds_of(row.epilogue);
  unroll<kVectors>([&](int v) {
    const int64_t at = x * (window.channels + window.output_gap) + c + v * kLanes;
    if (row.epilogue.residual != nullptr) sums[v] += lanes.load(row.epilogue.residual + at);
    lanes.store(bounds(sums[v]), row.output + at);
  });
}

/// Any window, for the channels from `first`. Several sums hide a multiply-add's latency.
HWY_FLATTEN void convolve_singly(const DepthwiseRow& row, int64_t first) {
  constexpr int kAtOnce = 4;
  const RowWindow& window = row.window;
  const int64_t rest = window.channels - (window.channels - first) % (kAtOnce * kLanes);
  for (int64_t x = 0; x < window.output_width; ++x) {
    const Taps taps(window, x);
    for (int64_t c = first; c < rest; c += kAtOnce * kLanes)
      convolve_pixel<kAtOnce>(row, x, taps, c, kWhole);
    for_each_vector(window.channels - rest, [&](auto lanes, int64_t i) {
      convolve_pixel<1>(row, x, taps, rest + i, lanes);
    });
  }
}

}  // namespace

void depthwise(const DepthwiseRow& row) {
  const int64_t channels = row.window.channels;
  int64_t done = 0;
  if constexpr (kLanes < 16) {
    // Where pixels lie a multiple of 2 KiB apart they evict each other from the first-level cache,
    // so it pays to use as much of a line at once as the registers allow.
    done = convolve_row<3, 1, 2>(row, done);
    done = convolve_row<3, 2, 2>(row, done);
  }
  done = convolve_vectors(row, done);
  // The last channels overlap those before them, unless that would add a residual twice.
  if (done > 0 && done < channels && row.epilogue.residual == nullptr) {
    done = convolve_vectors(row, channels - kLanes);
  }
  if (done < channels) convolve_singly(row, done);
  activate(row.epilogue,
           {row.output, channels + row.window.output_gap, row.window.output_width, channels});
}

}  // namespace pellucid::kernels::PELLUCID_ISA
