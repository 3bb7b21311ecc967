#pragma once

#include "cpu/conv/convolution.h"
#include "cpu/conv/image_window.h"

namespace pellucid::cpu {

/// Whether the depthwise kernel can run it: one constant filter for each channel of an image.
bool is_depthwise(const Convolution& convolution, const Target& target);

/// A depthwise convolution, ready to compute any of its output rows.
class DepthwiseFilter {
 public:
  DepthwiseFilter(const Convolution& convolution, const Target& target)
      : DepthwiseFilter(convolution, {convolution.input, convolution.window}, target) {}
  DepthwiseFilter(const Convolution& convolution, ImageWindow window, const Target& target);

  const ImageWindow& window() const { return window_; }
  /// `input` holds the rows under the row's `taps`.
  void run_row(const Frame& frame, const TapRange& taps, kernels::WindowRows input,
               const kernels::Epilogue& epilogue, float* output) const;

 private:
  const kernels::Kernels& kernels_;
  ImageWindow window_;
  Address filters_;
};

void plan_depthwise(const Convolution& convolution, const Target& target);

}  // namespace pellucid::cpu
