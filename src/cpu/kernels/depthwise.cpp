// Depthwise convolution, vectorised over channels.

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/window.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Neighbouring outputs share their inputs. Eight sums, a row of up to seven weights and one input
/// fill 16 registers.
constexpr int kPixels = 8;

/// Outputs [x, x + kPixels) for all whole vectors of channels. At a border some are not there.
template <int kSize, int kStride, bool kAtBorder>
HWY_FLATTEN HWY_NOINLINE void convolve_pixels(const DepthwiseRow& row, int64_t x) {
  constexpr int kColumns = (kPixels - 1) * kStride + kSize;
  const int64_t channels = row.window.channels;
  const int64_t origin = x * kStride - row.window.pad;
  const int64_t first_column = -origin;
  const int64_t end_column = row.window.input_width - origin;
  const int64_t pixels = row.window.output_width - x;
  const WindowRows input = row.input;
  const float* residual = row.epilogue.residual;
  float* output = row.output;
  const Bounds bounds = bounds_of(row.epilogue);

  const float* filter = row.weights;
  for (int64_t c = 0; c + kLanes <= channels; c += kLanes, filter += row.weights_stride) {
    Vector sums[kPixels];
    const Vector bias = bias_at(row.epilogue, kWhole, c);
    unroll<kPixels>([&](int p) { sums[p] = bias; });

    for (int64_t y = 0; y < input.count; ++y) {
      Vector weights[kSize];
      unroll<kSize>([&](int k) { weights[k] = kWhole.load(filter + (y * kSize + k) * kLanes); });
      const float* from = input.first + y * input.stride + greater(origin, 0) * channels + c;
      unroll<kColumns>([&](int column) {
        if (kAtBorder && (column < first_column || column >= end_column)) return;
        const Vector value = kWhole.load(from);
        from += channels;
        asm("" : "+r"(from));  // One pointer that moves, not a spilled one for each column.
        unroll<kSize>([&](int k) {
          const int start = column - k;
          if (start >= 0 && start % kStride == 0 && start / kStride < kPixels) {
            sums[start / kStride] = hn::MulAdd(value, weights[k], sums[start / kStride]);
          }
        });
      });
    }

    const auto for_each_pixel = [&](const auto& body) {
      unroll<kPixels>([&](int p) {
        if (!kAtBorder || p < pixels) body(sums[p], (x + p) * channels + c);
      });
    };
    if (residual != nullptr) {
      for_each_pixel([&](Vector& sum, int64_t at) { sum += kWhole.load(residual + at); });
    }
    if (bounds.active) unroll<kPixels>([&](int p) { sums[p] = bounds(sums[p]); });
    for_each_pixel([&](Vector sum, int64_t at) { kWhole.store(sum, output + at); });
  }
}

template <int kSize, int kStride>
bool convolve_row(const DepthwiseRow& row) {
  const RowWindow& window = row.window;
  if (window.size != kSize || window.stride != kStride || window.dilation != 1) return false;
  for (int64_t x = 0; x < window.output_width; x += kPixels) {
    const int64_t end = (x + kPixels - 1) * kStride + kSize - window.pad;
    if (x * kStride >= window.pad && end <= window.input_width &&
        x + kPixels <= window.output_width) {
      convolve_pixels<kSize, kStride, false>(row, x);
    } else {
      convolve_pixels<kSize, kStride, true>(row, x);
    }
  }
  return true;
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
        const float* from = row.input.first + y * row.input.stride + c;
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
  const bool is_common = convolve_row<3, 1>(row) || convolve_row<3, 2>(row) ||
                         convolve_row<5, 1>(row) || convolve_row<5, 2>(row) ||
                         convolve_row<7, 1>(row);
  const int64_t done = is_common ? channels / kLanes * kLanes : 0;
  if (done < channels) convolve_singly(row, done);
  activate(row.epilogue, {row.output, channels, row.window.output_width, channels});
}

}  // namespace pellucid::kernels::PELLUCID_ISA
