#pragma once

// Where the tiles of a Winograd convolution lie, and how large their pixels are.

#include "kernels/float/convolutions.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// Calls `body(i, image, top, left)` for each tile of the run, with its first output's place.
template <int kTile, typename Body>
HWY_INLINE void for_each_tile(const WinogradTiles& tiles, const Body& body) {
  for (int64_t i = 0; i < tiles.count; ++i) {
    const int64_t row = (tiles.first + i) / tiles.across;
    body(i, row / tiles.down, row % tiles.down * kTile, (tiles.first + i) % tiles.across * kTile);
  }
}

/// The channels at a place in the padded image.
HWY_INLINE const float* pixel_at(const WinogradInput& input, int64_t image, int64_t y, int64_t x) {
  const auto [height, width, channels, pixel_stride] = input.size;
  y -= input.pad_top;
  x -= input.pad_left;
  const bool inside = y >= 0 && y < height && x >= 0 && x < width;
  return inside ? input.data + ((image * height + y) * width + x) * pixel_stride : input.zeros;
}

/// Calls `body(i, start)` for each tile or span of the run, with its first pixel's place in the
/// padded line.
template <int kStride, typename Body>
HWY_INLINE void for_each_in_line(const LineRun& run, const Body& body) {
  const int64_t dilation = run.dilation;
  int64_t phase = run.first % dilation;
  int64_t start = (run.first - phase) * kLineTile * kStride;
  for (int64_t i = 0; i < run.count; ++i) {
    body(i, start + phase);
    if (++phase < dilation) continue;
    phase = 0;
    start += dilation * kLineTile * kStride;
  }
}

/// How many of a tile's outputs are inside the line.
HWY_INLINE int64_t outputs_from(int64_t start, const LineRun& tiles) {
  const int64_t rest = tiles.length - start;
  return rest > (kLineTile - 1) * tiles.dilation ? kLineTile : (rest - 1) / tiles.dilation + 1;
}

/// The sizes of some pixels for the guard, lane by lane. A pixel's is its largest weighted channel.
/// They are compared by their bits, as integers, which puts NaN above infinity.
template <int kCount>
HWY_INLINE void measure_pixels(const float* const (&pixels)[kCount], const float* weights,
                               int64_t channels, Integers (&largest)[kCount]) {
  unroll<kCount>([&](int i) { largest[i] = splat_integer(0); });
  for_each_vector(channels, [&](auto lanes, int64_t c) {
    const Vector weight = lanes.load(weights + c);
    unroll<kCount>([&](int i) {
      const Vector size = hn::Abs(lanes.load(pixels[i] + c) * weight);
      largest[i] = hn::Max(largest[i], hn::BitCast(kIntegerTag, size));
    });
  });
}

inline constexpr auto kInfiniteSize = __builtin_bit_cast(int32_t, kInfinity);

HWY_INLINE int32_t largest_lane(Integers x) { return hn::GetLane(hn::MaxOfLanes(kIntegerTag, x)); }

}  // namespace pellucid::kernels::PELLUCID_ISA
