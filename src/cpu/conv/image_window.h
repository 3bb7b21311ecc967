#pragma once

#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "ops/shapes/window.h"
#include "pellucid/tensor.h"

namespace pellucid::cpu {

/// The taps [begin, end) of one output's window that fall within [least, limit) of the input.
struct TapRange {
  TapRange(const WindowAxis& axis, int64_t output, int64_t least, int64_t limit);
  /// Those inside the input.
  TapRange(const WindowAxis& axis, int64_t output) : TapRange(axis, output, 0, axis.input) {}

  int64_t count() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

/// A window over a batch of images whose channels are innermost. A sequence is an image of one row.
struct ImageWindow {
  /// `input` is the shape in ONNX's order, and `axes` has one or two entries.
  ImageWindow(const Shape& input, std::span<const WindowAxis> axes)
      : ImageWindow(input, axes, input[1], input[1]) {}
  /// For images whose pixels lie so far apart.
  ImageWindow(const Shape& input, std::span<const WindowAxis> axes, int64_t input_stride,
              int64_t output_stride);

  int64_t output_rows() const { return batch * y.output; }
  int64_t input_row_size() const { return x.input * input_pixel; }
  int64_t output_row_size() const { return x.output * output_pixel; }
  kernels::RowWindow row_window() const;
  /// The rows of `images` under output row `row`, counted through the batch.
  kernels::WindowRows rows_under(const float* images, int64_t row, const TapRange& taps) const;
  /// The index of the first of them.
  int64_t first_row_under(int64_t row, const TapRange& taps) const;
  /// Whether no window lies wholly in the padding.
  bool always_meets_input() const;

  int64_t batch;
  int64_t channels;
  int64_t input_pixel;
  int64_t output_pixel;
  WindowAxis y;
  WindowAxis x;
  /// From a window's first row inside the image to each of the others.
  std::vector<int64_t> row_offsets;
};

/// For each output along `axis`, the taps that its average counts.
std::vector<float> average_counts(const WindowAxis& axis, bool counts_padding);

}  // namespace pellucid::cpu
