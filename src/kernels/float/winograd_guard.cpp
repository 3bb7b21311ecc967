// Finds the tiles in which Winograd's method would let one output's inputs disturb another output.
// A pixel's size is its largest weighted channel, and a window's that of its largest pixel. Sizes
// are compared by their bits, as integers, which puts NaN above infinity.

#include "kernels/families.h"
#include "kernels/float/winograd_tiles.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// A tile may be so many times as large as any of its windows. Its outputs then stay within about
/// 1e-5 of their own terms, and the tiles of trained networks rarely differ more.
constexpr float kMostContrast = 8;
/// And so many times as any of its pixels, or as most of its channels. A bright pixel or channel
/// that every window has would hide the others' contrast, and spoil the sums that weigh it little.
constexpr float kMostPeakContrast = 64;
/// Larger values could overflow in the transforms.
constexpr float kLargestSize = 1e24F;
constexpr auto kInfiniteSize = __builtin_bit_cast(int32_t, kInfinity);

HWY_INLINE int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

HWY_INLINE int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

template <int kSide>
struct Column {
  int32_t sizes[kSide];
  /// Of the channels that each lane has seen.
  Integers largest;
  /// Of the pixels that are no padding.
  int32_t smallest;
};

template <int kSide>
HWY_INLINE Column<kSide> measure_column(const WinogradInput& input, const float* weights,
                                        int64_t image, int64_t top, int64_t x) {
  const float* pixels[kSide];
  Integers largest[kSide];
  unroll<kSide>([&](int y) {
    pixels[y] = pixel_at(input, image, top + y, x);
    largest[y] = splat_integer(0);
  });
  for_each_vector(input.size.channels, [&](auto lanes, int64_t c) {
    const Vector weight = lanes.load(weights + c);
    unroll<kSide>([&](int y) {
      const Vector size = hn::Abs(lanes.load(pixels[y] + c) * weight);
      largest[y] = hn::Max(largest[y], hn::BitCast(kIntegerTag, size));
    });
  });
  Column<kSide> column{.largest = splat_integer(0), .smallest = kInfiniteSize};
  unroll<kSide>([&](int y) {
    const int32_t size = column.sizes[y] = hn::GetLane(hn::MaxOfLanes(kIntegerTag, largest[y]));
    column.largest = hn::Max(column.largest, largest[y]);
    if (pixels[y] != input.zeros) column.smallest = smaller(column.smallest, size);
  });
  return column;
}

/// The smallest among the windows of `rows` by `columns` outputs.
template <int kStride, int kSide>
HWY_INLINE int32_t smallest_window(const Column<kSide> (&tile)[kSide], int64_t rows,
                                   int64_t columns) {
  int32_t smallest = kInfiniteSize;
  for (int64_t x = 0; x < columns; ++x) {
    for (int64_t y = 0; y < rows; ++y) {
      int32_t window = 0;
      unroll<9>([&](int tap) {
        window = larger(window, tile[x * kStride + tap / 3].sizes[y * kStride + tap % 3]);
      });
      smallest = smaller(smallest, window);
    }
  }
  return smallest;
}

/// Judged by the lanes, each of which stands for the largest of its channels.
HWY_INLINE bool has_many_channels_near(float largest, Integers lanes, int64_t channels) {
  const auto is_near = hn::BitCast(kTag, lanes) * splat(kMostPeakContrast) >= splat(largest);
  return 2 * static_cast<int64_t>(hn::CountTrue(kTag, is_near)) > lesser(kLanes, channels);
}

}  // namespace

template <int kTile, int kStride>
HWY_FLATTEN void screen_tiles(const WinogradInput& input, const WinogradGuard& guard,
                              const WinogradTiles& tiles) {
  constexpr int kSide = WinogradTransforms<kTile, kStride>::kSide;
  constexpr int kStep = kTile * kStride;
  Column<kSide> tile[kSide] = {};
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    // The tile before has measured the columns that the two share.
    const int shared = i > 0 && left > 0 ? kSide - kStep : 0;
    Integers lanes = splat_integer(0);
    int32_t pixel = kInfiniteSize;
    for (int x = 0; x < kSide; ++x) {
      tile[x] = x < shared ? tile[x + kStep]
                           : measure_column<kSide>(input, guard.channel_weights, image,
                                                   top * kStride, left * kStride + x);
      lanes = hn::Max(lanes, tile[x].largest);
      pixel = smaller(pixel, tile[x].smallest);
    }
    const int32_t largest = hn::GetLane(hn::MaxOfLanes(kIntegerTag, lanes));
    const int32_t window = smallest_window<kStride>(tile, lesser(kTile, guard.output_height - top),
                                                    lesser(kTile, guard.output_width - left));
    const auto size = [](int32_t bits) { return __builtin_bit_cast(float, bits); };
    const bool is_even = size(largest) <= kLargestSize &&
                         size(largest) <= kMostContrast * size(window) &&
                         size(largest) <= kMostPeakContrast * size(pixel) &&
                         has_many_channels_near(size(largest), lanes, input.size.channels);
    tiles.is_direct[i] = !is_even;
  });
}

template void screen_tiles<2, 1>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<4, 1>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<2, 2>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<4, 2>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);

}  // namespace pellucid::kernels::PELLUCID_ISA
