#pragma once

#include "cpu/convolution.h"
#include "cpu/image_window.h"

namespace pellucid::cpu {

/// Whether the depthwise kernel can run it: one constant filter for each channel of an image.
bool is_depthwise(const Convolution& convolution, const Target& target);

/// A depthwise convolution, ready to compute any of its output rows.
class DepthwiseFilter {
 public:
  DepthwiseFilter(const Convolution& convolution, const PlannedEpilogue& epilogue,
                  const Target& target);

  const ImageWindow& window() const { return window_; }
  /// `row` counts through the batch, and `input` holds the rows under its `taps`.
  void run_row(const Frame& frame, int64_t row, const TapRange& taps, kernels::WindowRows input,
               float* output) const;

 private:
  const kernels::Kernels& kernels_;
  ImageWindow window_;
  Address filters_;
  PlannedEpilogue epilogue_;
};

void plan_depthwise(const Convolution& convolution, const Target& target);

}  // namespace pellucid::cpu
