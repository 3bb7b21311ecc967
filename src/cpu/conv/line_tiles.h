#pragma once

// How Winograd's method along one axis covers a batch of images. A line is the pixels along that
// axis; a sequence is an image of one line.

#include <algorithm>

#include "cpu/conv/convolution.h"
#include "cpu/packed/winograd_filters.h"

namespace pellucid::cpu {

/// Tiles are numbered through the output's lines, and spans through the padded input's.
struct LineTiles {
  LineTiles(const Convolution& convolution, const kernels::WinogradLine& line, bool along_rows)
      : along(along_rows ? convolution.window.back() : convolution.window.front()),
        across(convolution.window.size() == 1 ? WindowAxis{}
               : along_rows                   ? convolution.window.front()
                                              : convolution.window.back()),
        pieces(line, along.kernel),
        tiles_in_line(
            along.output / (kernels::kLineTile * along.dilation) * along.dilation +
            std::min(along.dilation, along.output % (kernels::kLineTile * along.dilation))),
        spans_in_line(tiles_in_line + (pieces.count - 1) * along.dilation),
        padded_lines((across.output - 1) * across.stride + (across.kernel - 1) * across.dilation +
                     1) {}

  int64_t tiles_in_image() const { return across.output * tiles_in_line; }
  int64_t spans_in_image() const { return padded_lines * spans_in_line; }
  /// From a span to that for the next tap of the other axis.
  int64_t line_stride() const { return across.dilation * spans_in_line; }
  /// From a tile's first span to its last.
  int64_t reach() const {
    return (across.kernel - 1) * line_stride() + (pieces.count - 1) * along.dilation;
  }

  int64_t first_span(int64_t tile) const {
    const int64_t line = tile / tiles_in_line;
    return line / across.output * spans_in_image() +
           line % across.output * across.stride * spans_in_line + tile % tiles_in_line;
  }

  /// How many spans there are from the first of the tiles [begin, end) to their last.
  int64_t spans_for(int64_t begin, int64_t end) const {
    return first_span(end - 1) + reach() + 1 - first_span(begin);
  }

  /// The place along its line of a tile's output `k`.
  int64_t output_place(int64_t tile, int64_t k) const {
    const int64_t phase = tile % tiles_in_line % along.dilation;
    return (tile % tiles_in_line - phase) * kernels::kLineTile + k * along.dilation + phase;
  }

  WindowAxis along;
  WindowAxis across;
  LinePieces pieces;
  int64_t tiles_in_line;
  int64_t spans_in_line;
  /// Of one image.
  int64_t padded_lines;
};

}  // namespace pellucid::cpu
