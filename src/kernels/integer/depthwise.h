#pragma once

// What the int8 depthwise kernel takes. Like kernels.h, this header must define no function.
//
// With channels last, and stride 1, each tap is a fixed number of bytes from the first. So the
// kernel sees a row of outputs as plain bytes, whose filters repeat with a period, and fills its
// vectors whatever the number of channels. A strip is one vector's place in each period.

#include <cstdint>

#include "kernels/bytes/bytes.h"

namespace pellucid::kernels {

/// Some rows of outputs. Arrays by lane have a vector of bytes' worth for each strip. In them the
/// q-th quarter is for the q-th four bytes of each 16.
struct ByteDepthwise {
  /// With its padding. Whole vectors are read, also from beyond its end.
  const uint8_t* input = nullptr;
  /// From the inputs of one row of outputs to those of the next.
  int64_t input_stride = 0;
  /// An odd number up to `most_height`, for a filter whose rows are that same distance apart. Any
  /// other filter is taken for one row of all its taps.
  int64_t height = 1;
  /// For each row of the filter. A step multiplies `step_taps` taps.
  int64_t steps = 1;
  /// For each tap of those steps, its distance from the window's first input.
  const int64_t* tap_offsets = nullptr;
  /// By strip, step, row, lane and tap: int8 if a step has four taps, and else int16.
  const uint8_t* weights = nullptr;

  /// By lane. An output is (offset + sum) * scale + bias, rounded after each operation. The biases
  /// may be null.
  const int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* biases = nullptr;

  int64_t rows = 0;
  int64_t row_size = 0;
  int64_t period = 0;
  /// Either the outputs are stored in `floats`, or they count steps of `result`, in `bytes`.
  float* floats = nullptr;
  uint8_t* bytes = nullptr;
  ByteResult result;
};

struct ByteDepthwiseKernel {
  int64_t step_taps;
  int64_t most_height;
  /// Of the input.
  bool takes_signed;
  void (*run)(const ByteDepthwise& band);
};

}  // namespace pellucid::kernels
