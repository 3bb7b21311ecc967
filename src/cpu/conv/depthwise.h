#pragma once

#include "cpu/conv/convolution.h"
#include "cpu/conv/image_window.h"

namespace pellucid::cpu {

/// Whether the depthwise kernel can run it: one constant filter for each channel.
bool is_depthwise(const Convolution& convolution, const Target& target);

/// A depthwise convolution, ready to compute any of its output rows.
class DepthwiseFilter {
 public:
  DepthwiseFilter(const Convolution& convolution, const Target& target)
      : DepthwiseFilter(convolution, convolution.input_channels(), convolution.output_channels,
                        target) {}
  /// For images whose pixels lie so far apart.
  DepthwiseFilter(const Convolution& convolution, int64_t input_stride, int64_t output_stride,
                  const Target& target);

  const ImageWindow& window() const { return window_; }
  int64_t output_rows() const { return window_.output_rows() * slices_.output; }
  /// `input` holds the rows under the row's `taps`, in one slice of a volume.
  void run_row(const Frame& frame, const TapRange& taps, kernels::WindowRows input,
               const kernels::Epilogue& epilogue, float* output, int64_t slice_tap = 0) const;
  /// The same from all of the input, for a `row` that is counted through the batch.
  void run_whole_row(const Frame& frame, const float* input, int64_t row,
                     const kernels::Epilogue& epilogue, float* output) const;

 private:
  const kernels::Kernels& kernels_;
  ImageWindow window_;
  /// A volume's outermost axis. An image is one slice.
  WindowAxis slices_;
  Address filters_;
};

void plan_depthwise(const Convolution& convolution, const Target& target);

}  // namespace pellucid::cpu
