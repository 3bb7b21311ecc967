// Finds the tiles in which Winograd's method would let one output's inputs disturb another output.
// A pixel's size is its largest weighted channel, and a window's that of its largest pixel.

#include "kernels/float/winograd_tiles.h"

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

HWY_INLINE int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

HWY_INLINE int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

template <int kTile>
struct Column {
  /// Of its three pixels under each row of outputs.
  int32_t windows[kTile];
  /// Of the channels that each lane has seen.
  Integers largest;
  /// Of the pixels that are no padding.
  int32_t smallest;
};

template <int kTile, int kStride>
HWY_INLINE Column<kTile> measure_column(const WinogradInput& input, const float* weights,
                                        int64_t image, int64_t top, int64_t x) {
  constexpr int kSide = WinogradTransforms<kTile, kStride>::kSide;
  const float* pixels[kSide];
  Integers largest[kSide];
  find_column(input, image, top, x, pixels);
  measure_pixels(pixels, weights, input.size.channels, largest);
  int32_t sizes[kSide];
  Column<kTile> column{.largest = splat_integer(0), .smallest = kInfiniteSize};
  unroll<kSide>([&](int y) {
    sizes[y] = largest_lane(largest[y]);
    column.largest = hn::Max(column.largest, largest[y]);
    if (pixels[y] != input.zeros) column.smallest = smaller(column.smallest, sizes[y]);
  });
  unroll<kTile>([&](int y) {
    const int32_t* under = &sizes[y * kStride];
    column.windows[y] = larger(larger(under[0], under[1]), under[2]);
  });
  return column;
}

/// The smallest among the windows of `rows` by `columns` outputs.
template <int kStride, int kTile, int kSide>
HWY_INLINE int32_t smallest_window(const Column<kTile> (&tile)[kSide], int64_t rows,
                                   int64_t columns) {
  int32_t smallest = kInfiniteSize;
  for (int64_t x = 0; x < columns; ++x) {
    const Column<kTile>* under = &tile[x * kStride];
    for (int64_t y = 0; y < rows; ++y) {
      const int32_t window =
          larger(larger(under[0].windows[y], under[1].windows[y]), under[2].windows[y]);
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

/// Whether a tile suits the method, by its lanes and its smallest window and pixel.
HWY_INLINE bool is_even(Integers lanes, int32_t window, int32_t pixel, int64_t channels) {
  const auto size = [](int32_t bits) { return __builtin_bit_cast(float, bits); };
  const float largest = size(largest_lane(lanes));
  return largest <= kLargestSize && largest <= kMostContrast * size(window) &&
         largest <= kMostPeakContrast * size(pixel) &&
         has_many_channels_near(largest, lanes, channels);
}

}  // namespace

template <int kTile, int kStride>
void screen_tiles(const WinogradInput& input, const WinogradGuard& guard,
                  const WinogradTiles& tiles) {
  constexpr int kSide = WinogradTransforms<kTile, kStride>::kSide;
  constexpr int kStep = kTile * kStride;
  Column<kTile> tile[kSide] = {};
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    // The tile before has measured the columns that the two share.
    const int shared = i > 0 && left > 0 ? kSide - kStep : 0;
    Integers lanes = splat_integer(0);
    int32_t pixel = kInfiniteSize;
    for (int x = 0; x < kSide; ++x) {
      tile[x] = x < shared ? tile[x + kStep]
                           : measure_column<kTile, kStride>(input, guard.channel_weights, image,
                                                            top * kStride, left * kStride + x);
      lanes = hn::Max(lanes, tile[x].largest);
      pixel = smaller(pixel, tile[x].smallest);
    }
    const int32_t window = smallest_window<kStride>(tile, lesser(kTile, guard.output_height - top),
                                                    lesser(kTile, guard.output_width - left));
    tiles.is_direct[i] = !is_even(lanes, window, pixel, input.size.channels);
  });
}

template <int kTaps, int kStride>
void screen_line(const LineWindows& windows, const LineRun& tiles, bool* is_direct) {
  constexpr int kSide = LineTransforms<kTaps, kStride>::kSide;
  // The largest pixel of the window's lines at each place along them.
  int32_t columns[kMostLinePieces * kLineTile + kSide] = {};
  for_each_in_line<1>(tiles, [&](int64_t i, int64_t start) {
    Integers lanes = splat_integer(0);
    int32_t pixel = kInfiniteSize;
    for (int64_t piece = 0; piece < windows.pieces; ++piece) {
      int32_t largest[kSide] = {};
      for (int64_t line = 0; line < windows.lines; ++line) {
        const SpanSizes& span =
            windows.sizes[i + piece * tiles.dilation + line * windows.line_stride];
        lanes = hn::Max(lanes, hn::LoadU(kIntegerTag, span.lanes));
        pixel = smaller(pixel, span.smallest);
        unroll<kSide>([&](int k) { largest[k] = larger(largest[k], span.pixels[k]); });
      }
      unroll<kSide>([&](int k) { columns[piece * kLineTile + k] = largest[k]; });
    }
    int32_t sizes[kLineTile] = {};
    for (int64_t tap = 0; tap < windows.taps; ++tap) {
      unroll<kLineTile>([&](int k) { sizes[k] = larger(sizes[k], columns[k * kStride + tap]); });
    }
    const int64_t outputs = outputs_from(start, tiles);
    int32_t window = kInfiniteSize;
    unroll<kLineTile>([&](int k) { window = k < outputs ? smaller(window, sizes[k]) : window; });
    is_direct[i] = !is_even(lanes, window, pixel, windows.channels);
  });
}

template void screen_line<3, 1>(const LineWindows&, const LineRun&, bool*);
template void screen_line<4, 1>(const LineWindows&, const LineRun&, bool*);
template void screen_line<5, 1>(const LineWindows&, const LineRun&, bool*);
template void screen_line<3, 2>(const LineWindows&, const LineRun&, bool*);
template void screen_tiles<2, 1>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<4, 1>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<2, 2>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);
template void screen_tiles<4, 2>(const WinogradInput&, const WinogradGuard&, const WinogradTiles&);

}  // namespace pellucid::kernels::PELLUCID_ISA
