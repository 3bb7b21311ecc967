#pragma once

// Where the tiles of a Winograd convolution lie, and how large their pixels are.

#include "kernels/float/convolutions.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// Calls `body(i, image, top, left)` for each tile of the run, with its first output's place.
template <int kTile, typename Body>
HWY_INLINE void for_each_tile(const WinogradTiles& tiles, const Body& body) {
  int64_t column = tiles.first % tiles.across;
  int64_t row = tiles.first / tiles.across % tiles.down;
  int64_t image = tiles.first / tiles.across / tiles.down;
  for (int64_t i = 0; i < tiles.count; ++i) {
    body(i, image, row * kTile, column * kTile);
    if (++column < tiles.across) continue;
    column = 0;
    if (++row < tiles.down) continue;
    row = 0;
    ++image;
  }
}

/// Finds the pixels of the padded image from `top` down in column `x`.
template <int kCount>
HWY_INLINE void find_column(const WinogradInput& input, int64_t image, int64_t top, int64_t x,
                            const float* (&pixels)[kCount]) {
  const int64_t height = input.size.height;
  const int64_t row_stride = input.size.width * input.size.pixel_stride;
  top -= input.pad_top;
  x -= input.pad_left;
  const int64_t start = (image * height + top) * row_stride + x * input.size.pixel_stride;
  const auto rows = static_cast<uint64_t>(x >= 0 && x < input.size.width ? height : 0);
  unroll<kCount>([&](int y) {
    const bool inside = static_cast<uint64_t>(top + y) < rows;
    pixels[y] = inside ? input.data + (start + y * row_stride) : input.zeros;
  });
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
