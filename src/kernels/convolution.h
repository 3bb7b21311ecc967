#pragma once

// The kernels of float32 convolutions that are no plain GEMM. Like kernels.h, it must define no
// function.

#include "kernels/kernels.h"

namespace pellucid::kernels {

/// A run of the square tiles that cover a batch of outputs, in reading order.
struct WinogradTiles {
  int64_t first = 0;
  int64_t count = 0;
  int64_t across = 0;
  int64_t down = 0;
  /// Their transforms: for each position in a tile, `position_stride` apart, a row for each tile.
  float* data = nullptr;
  int64_t position_stride = 0;
  int64_t tile_stride = 0;
  /// For each tile, whether it takes the direct method. In the place of its products it then has
  /// its outputs' sums, in reading order.
  bool* is_direct = nullptr;
};

/// Of a batch of images with channels innermost.
struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  /// More than the channels where those are a part of a wider image's, such as a group.
  int64_t pixel_stride = 0;
};

struct WinogradInput {
  const float* data = nullptr;
  ImageSize size;
  int64_t pad_top = 0;
  int64_t pad_left = 0;
  /// A pixel of zeros, which stands in for the padding.
  const float* zeros = nullptr;
};

struct WinogradGuard {
  /// How much each input channel weighs in the filters: from 1 to 2^20.
  const float* channel_weights = nullptr;
  int64_t output_height = 0;
  int64_t output_width = 0;
};

/// The three transforms of F(tile x tile, 3 x 3).
struct Winograd {
  int tile;
  int stride;
  /// A transformed tile has side x side positions. A transformed filter may have fewer: its last
  /// row and column then serve all that remain.
  int side;
  int filter_side;
  /// From nine runs of `count` floats, one for each tap, to a run for each position in a filter.
  void (*weights)(const float* taps, int64_t count, float* out, int64_t position_stride);
  /// Marks as direct the tiles in which a value is not finite, or far larger than all those in one
  /// of the windows or pixels, or in most channels.
  void (*screen)(const WinogradInput& input, const WinogradGuard& guard,
                 const WinogradTiles& tiles);
  void (*input)(const WinogradInput& input, const WinogradTiles& tiles);
  void (*output)(const WinogradTiles& tiles, const Epilogue& epilogue, float* data, ImageSize size);
};

/// The outputs of a tile along one axis. They are a dilation apart, so each run of 4 dilations of
/// outputs is as many tiles as the dilation. A span is the inputs of a tile for one piece of the
/// filter. The pieces are 4 taps apart, so the next piece's span is that of the tile which
/// continues this one, and all share one transform.
inline constexpr int64_t kLineTile = 4;
inline constexpr int64_t kMostLinePieces = 32;

/// A run of the spans or tiles of a line of pixels.
struct LineRun {
  int64_t first = 0;
  int64_t count = 0;
  /// Of the line.
  int64_t length = 0;
  int64_t pixel_stride = 0;
  int64_t channels = 0;
  int64_t dilation = 1;
  /// Their transforms, as in WinogradTiles.
  float* data = nullptr;
  int64_t position_stride = 0;
  int64_t tile_stride = 0;
};

struct LineInput {
  const float* data = nullptr;
  int64_t pad = 0;
  /// As in WinogradInput and WinogradGuard.
  const float* zeros = nullptr;
  const float* channel_weights = nullptr;
};

/// What the guard needs to know of a span. Sizes are the bits of floats.
struct SpanSizes {
  /// The largest of the channels that each lane has seen.
  int32_t lanes[16];
  int32_t pixels[15];
  /// Of the pixels that are no padding.
  int32_t smallest;
};

/// The spans that a run of tiles reads.
struct LineWindows {
  /// The first tile's first.
  const SpanSizes* sizes = nullptr;
  int64_t channels = 0;
  int64_t taps = 0;
  int64_t pieces = 0;
  /// The taps of the other axis, and how many spans apart they are.
  int64_t lines = 1;
  int64_t line_stride = 0;
};

/// The three transforms of F(4, taps) along one axis.
struct WinogradLine {
  /// Of one piece of the filter.
  int taps;
  int stride;
  /// As in Winograd.
  int side;
  int filter_side;
  void (*weights)(const float* taps, int64_t count, float* out, int64_t position_stride);
  void (*input)(const LineInput& input, const LineRun& spans, SpanSizes* sizes);
  void (*screen)(const LineWindows& windows, const LineRun& tiles, bool* is_direct);
  void (*output)(const LineRun& tiles, const bool* is_direct, const Epilogue& epilogue,
                 float* line);
};

/// The outputs that the kernel for groups computes at once. Most maps' widths are multiples.
inline constexpr int64_t kGroupedOutputs = 7;

/// One output row of a convolution in groups that have as many outputs as inputs.
struct GroupedRow {
  /// Of 3 taps with stride 1 or 2, padded by at most one pixel at each end. It has whole vectors of
  /// channels, and at least kGroupedOutputs outputs.
  RowWindow window;
  WindowRows input;
  /// The channels of a group: a divisor of the lanes.
  int64_t width = 0;
  /// For each vector of outputs and each input of their groups, `weights_stride` apart, a vector
  /// for each tap of those rows.
  const float* weights = nullptr;
  int64_t weights_stride = 0;
  /// A vector, which stands in for the padding.
  const float* zeros = nullptr;
  float* output = nullptr;
  int64_t output_pixel_stride = 0;
  Epilogue epilogue;
};

struct ConvolutionKernels {
  Winograd squares[4];
  WinogradLine lines[4];
  void (*grouped)(const GroupedRow& row);
};

}  // namespace pellucid::kernels
