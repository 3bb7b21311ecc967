// Finds the tiles in which Winograd's method would let one output's inputs disturb another output.
// A pixel's size is its largest weighted channel, and a window's that of its largest pixel. Sizes
// are compared by their bits, as integers, which puts NaN above infinity.

#include "cpu/kernels/families.h"
#include "cpu/kernels/integers.h"
#include "cpu/kernels/winograd_tiles.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// A tile may be so many times as large as any of its windows. Its outputs then stay within about
/// 1e-5 of their own terms, and the tiles of trained networks rarely differ more.
constexpr float kMostContrast = 8;
/// Larger values could overflow in the transforms.
constexpr float kLargestSize = 1e24F;

HWY_INLINE int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

template <int kSide>
HWY_INLINE void measure_column(const WinogradInput& input, const float* weights, int64_t image,
                               int64_t top, int64_t x, int32_t (&sizes)[kSide]) {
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
  unroll<kSide>([&](int y) { sizes[y] = hn::GetLane(hn::MaxOfLanes(kIntegerTag, largest[y])); });
}

/// The smallest among the windows of `rows` by `columns` outputs.
template <int kStride, int kSide>
HWY_INLINE int32_t smallest_window(const int32_t (&sizes)[kSide][kSide], int64_t rows,
                                   int64_t columns) {
  int32_t smallest = INT32_MAX;
  for (int64_t x = 0; x < columns; ++x) {
    for (int64_t y = 0; y < rows; ++y) {
      int32_t window = 0;
      unroll<9>([&](int tap) {
        window = larger(window, sizes[x * kStride + tap / 3][y * kStride + tap % 3]);
      });
      smallest = window < smallest ? window : smallest;
    }
  }
  return smallest;
}

}  // namespace

template <int kTile, int kStride>
HWY_FLATTEN void screen_tiles(const WinogradInput& input, const WinogradGuard& guard,
                              const WinogradTiles& tiles) {
  constexpr int kSide = WinogradTransforms<kTile, kStride>::kSide;
  constexpr int kStep = kTile * kStride;
  int32_t sizes[kSide][kSide] = {};  // By column.
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    // The tile before has measured the columns that the two share.
    const int shared = i > 0 && left > 0 ? kSide - kStep : 0;
    __builtin_memcpy(sizes, sizes[kStep], (kSide - kStep) * sizeof(sizes[0]));
    for (int x = shared; x < kSide; ++x) {
      measure_column(input, guard.channel_weights, image, top * kStride, left * kStride + x,
                     sizes[x]);
    }
    int32_t largest = 0;
    for (const auto& column : sizes) {
      unroll<kSide>([&](int y) { largest = larger(largest, column[y]); });
    }
    const int32_t smallest = smallest_window<kStride>(
        sizes, lesser(kTile, guard.output_height - top), lesser(kTile, guard.output_width - left));
    const auto tile = __builtin_bit_cast(float, largest);
    const auto window = __builtin_bit_cast(float, smallest);
    const bool is_even = tile <= kLargestSize && tile <= kMostContrast * window;
    tiles.is_direct[i] = !is_even;
  });
}

template void screen_tiles<2, 1>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<4, 1>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<2, 2>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<4, 2>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);

}  // namespace pellucid::kernels::PELLUCID_ISA
