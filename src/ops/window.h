#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/node.h"
#include "ops/dim.h"

namespace pellucid {

/// How a convolution's or pooling's window slides along one spatial axis. Output `o` reads the
/// inputs `o * stride - pad_begin + k * dilation` for k in [0, kernel). With ceil_mode the last
/// window may reach beyond `pad_end`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

/// Resolves strides, dilations, pads, auto_pad and ceil_mode for spatial sizes `input`.
std::vector<WindowAxis> window_of(const Node& node, std::span<const int64_t> input,
                                  std::span<const int64_t> kernel);

/// The spatial sizes of the output, as far as they are known. Checks the same attributes.
Dims window_output_dims(const Node& node, std::span<const Dim> input,
                        std::span<const int64_t> kernel);

}  // namespace pellucid
