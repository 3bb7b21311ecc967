// Depthwise convolution, vectorised over channels.

#include "kernels/float/epilogue.h"
#include "kernels/simd/window.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Eight sums, a row of up to seven weights and one input fill 16 registers.
constexpr int kSums = 8;

/// Neighbouring outputs, which share their inputs, from `x` on, for kVectors vectors of channels at
/// a time. At a border some of either are not there.
template <int kSize, int kStride, int kVectors, bool kAtBorder>
HWY_FLATTEN HWY_NOINLINE void convolve_pixels(const DepthwiseRow& row, int64_t x,
                                              int64_t first_channel) {
  constexpr int kPixels = kSums / kVectors;
  constexpr int kColumns = (kPixels - 1) * kStride + kSize;
  const int64_t channels = row.window.channels;
  const int64_t origin = x * kStride - row.window.pad;
  const int64_t first_column = -origin;
  const int64_t end_column = row.window.input_width - origin;
  const int64_t pixels = row.window.output_width - x;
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
      const float* from = input.data + input.offsets[y] + greater(origin, 0) * channels + c;
      unroll<kColumns>([&](int column) {
        if (kAtBorder && (column < first_column || column >= end_column)) return;
        unroll<kVectors>([&](int v) {
          const Vector value = in_register(kWhole.load(from + v * kLanes));
          unroll<kPixels>([&](int p) {
            const int k = column - p * kStride;
            if (k >= 0 && k < kSize) sums[v][p] = hn::MulAdd(value, weights[v][k], sums[v][p]);
          });
        });
        from += channels;
        asm("" : "+r"(from));  // One pointer that moves, not a spilled one for each column.
      });
    }
    filter += kVectors * weights_stride;

    const auto for_each_sum = [&](const auto& body) {
      unroll<kPixels>([&](int p) {
        if (kAtBorder && p >= pixels) return;
        unroll<kVectors>([&](int v) { body(sums[v][p], (x + p) * channels + c + v * kLanes); });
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
  if (window.size != kSize || window.stride != kStride || window.dilation != 1 || last == first)
    return first;
  for (int64_t x = 0; x < window.output_width; x += kPixels) {
    const int64_t end = (x + kPixels - 1) * kStride + kSize - window.pad;
    if (x * kStride >= window.pad && end <= window.input_width &&
        x + kPixels <= window.output_width) {
      convolve_pixels<kSize, kStride, kVectors, false>(row, x, first);
    } else {
      convolve_pixels<kSize, kStride, kVectors, true>(row, x, first);
    }
  }
  return last;
}

int64_t convolve_vectors(const DepthwiseRow& row, int64_t first) {
  first = convolve_row<3, 1, 1>(row, first);
  first = convolve_row<3, 2, 1>(row, first);
  first = convolve_row<5, 1, 1>(row, first);
  first = convolve_row<5, 2, 1>(row, first);
  return convolve_row<7, 1, 1>(row, first);
}

/// Any window, for the channels from `first`.
HWY_FLATTEN void convolve_singly(const DepthwiseRow& row, int64_t first) {
  const RowWindow& window = row.window;
  const Bounds bounds = bounds_of(row.epilogue);
  for (int64_t x = 0; x < window.output_width; ++x) {
    const Taps taps(window, x);
    for_each_vector(window.channels - first, [&](auto lanes, int64_t i) {
      const int64_t c = first + i;
      const float* filter = row.weights + c / kLanes * row.weights_stride;
      Vector sum = bias_at(row.epilogue, lanes, c);
      for (int64_t y = 0; y < row.input.count; ++y) {
        const float* from = row.input.data + row.input.offsets[y] + c;
        for (int64_t k = taps.begin; k < taps.end; ++k) {
          sum = hn::MulAdd(lanes.load(from + (taps.origin + k * window.dilation) * window.channels),
                           kWhole.load(filter + (y * window.size + k) * kLanes), sum);
        }
      }
      const int64_t at = x * window.channels + c;
      if (row.epilogue.residual != nullptr) sum += lanes.load(row.epilogue.residual + at);
      lanes.store(bounds(sum), row.output + at);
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
  activate(row.epilogue, {row.output, channels, row.window.output_width, channels});
}

}  // namespace pellucid::kernels::PELLUCID_ISA
