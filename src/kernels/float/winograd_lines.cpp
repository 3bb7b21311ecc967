// Winograd's transforms of the tiles along one axis.

#include "kernels/float/epilogue.h"
#include "kernels/float/winograd_points.h"
#include "kernels/float/winograd_tiles.h"

namespace pellucid::kernels::PELLUCID_ISA {

template <int kTaps, int kStride>
void LineTransforms<kTaps, kStride>::weights(const float* taps, int64_t count, float* out,
                                             int64_t position_stride) {
  for_each_vector(count, [&](auto lanes, int64_t i) {
    Vector filter[kTaps];
    Vector result[kFilterSide];
    unroll<kTaps>([&](int k) { filter[k] = lanes.load(taps + k * count + i); });
    Filtering<kLineTile, kStride, kTaps>::filter(filter, result);
    unroll<kFilterSide>([&](int k) { lanes.store(result[k], out + k * position_stride + i); });
  });
}

template <int kTaps, int kStride>
void LineTransforms<kTaps, kStride>::input(const LineInput& input, const LineRun& spans,
                                           SpanSizes* sizes) {
  // Copies, which no store can change.
  const LineInput line = input;
  const LineRun run = spans;
  for_each_in_line<kStride>(run, [&](int64_t i, int64_t start) {
    const float* pixels[kSide];
    unroll<kSide>([&](int k) {
      const int64_t x = start + k * run.dilation - line.pad;
      pixels[k] = x >= 0 && x < run.length ? line.data + x * run.pixel_stride : line.zeros;
    });
    float* to = run.data + i * run.tile_stride;
    for_each_vector(run.channels, [&](auto lanes, int64_t c) {
      Vector values[kSide];
      Vector result[kSide];
      unroll<kSide>([&](int k) { values[k] = lanes.load(pixels[k] + c); });
      Filtering<kLineTile, kStride, kTaps>::input(values, result);
      unroll<kSide>([&](int k) { lanes.store(result[k], to + k * run.position_stride + c); });
    });

    Integers largest[kSide];
    measure_pixels(pixels, line.channel_weights, run.channels, largest);
    Integers lanes = splat_integer(0);
    int32_t smallest = kInfiniteSize;
    unroll<kSide>([&](int k) {
      const int32_t size = sizes[i].pixels[k] = largest_lane(largest[k]);
      lanes = hn::Max(lanes, largest[k]);
      if (pixels[k] != line.zeros && size < smallest) smallest = size;
    });
    hn::StoreU(lanes, kIntegerTag, sizes[i].lanes);
    sizes[i].smallest = smallest;
  });
}

template <int kTaps, int kStride>
void LineTransforms<kTaps, kStride>::output(const LineRun& tiles, const bool* is_direct,
                                            const Epilogue& epilogue, float* line) {
  const LineRun run = tiles;
  const int64_t step = run.dilation * run.pixel_stride;
  const float* residual = epilogue.residual;
  const Bounds bounds = bounds_of(epilogue);
  for_each_in_line<1>(run, [&](int64_t i, int64_t start) {
    const float* from = run.data + i * run.tile_stride;
    const int64_t corner = start * run.pixel_stride;
    const int64_t outputs = outputs_from(start, run);
    const bool has_sums = is_direct[i];
    for_each_vector(run.channels, [&](auto lanes, int64_t c) {
      Vector products[kSide];
      Vector sums[kLineTile];
      unroll<kSide>([&](int k) { products[k] = lanes.load(from + k * run.position_stride + c); });
      if (HWY_UNLIKELY(has_sums)) {
        unroll<kLineTile>([&](int k) { sums[k] = products[k]; });
      } else {
        Filtering<kLineTile, kStride, kTaps>::output(products, sums);
      }
      const Vector bias = bias_at(epilogue, lanes, c);
      unroll<kLineTile>([&](int k) {
        if (k >= outputs) return;
        const int64_t at = corner + k * step + c;
        Vector sum = sums[k] + bias;
        if (residual != nullptr) sum += lanes.load(residual + at);
        lanes.store(bounds.clamped(sum), line + at);
      });
    });
    const Block written{line + corner, step, outputs, run.channels};
    if (bounds.rounds) round_block(bounds, written);
    activate(epilogue, written);
  });
}

template struct LineTransforms<3, 1>;
template struct LineTransforms<4, 1>;
template struct LineTransforms<5, 1>;
template struct LineTransforms<3, 2>;

}  // namespace pellucid::kernels::PELLUCID_ISA
