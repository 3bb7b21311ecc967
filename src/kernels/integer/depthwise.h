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
  /// Rows with their padding. Whole vectors are read, also from beyond the last.
  const uint8_t* input = nullptr;
  int64_t input_stride = 0;
  /// Of the filter, down the rows.
  int64_t height = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// A step multiplies `step_taps` taps of one row. This many cover the filter's width.
  int64_t steps = 1;
  /// For each tap of those steps, its distance in a row of the input from the output's place.
  const int64_t* tap_offsets = nullptr;
  /// A filter that is too large for its type is a sum of several.
  int64_t layers = 1;
  /// By strip, layer, row, step, lane and tap: int8 if a step has four taps, and else int16.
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

  /// Aligned room for the steps of as many rows as the filter reaches, in `ring_periods` periods.
  uint8_t* ring = nullptr;
  int64_t ring_periods = 0;
};

struct ByteDepthwiseKernel {
  int64_t step_taps;
  /// The size of one step's inputs, and of its weights.
  int64_t step_bytes;
  /// Of the input.
  bool takes_signed;
  /// How many periods share each load of the weights.
  int64_t tile_periods;
  void (*run)(const ByteDepthwise& band);
};

}  // namespace pellucid::kernels
