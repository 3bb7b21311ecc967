#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/node.h"
#include "ops/shapes/dim.h"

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

/// The same two for an operator that runs a window backward, as ConvTranspose does, with
/// output_padding and output_shape. The window is that of the convolution which it transposes: its
/// `input` is the size of the result, and its `pad_end` may be negative.
std::vector<WindowAxis> transposed_window_of(const Node& node, std::span<const int64_t> input,
                                             std::span<const int64_t> kernel);
Dims transposed_output_dims(const Node& node, std::span<const Dim> input,
                            std::span<const int64_t> kernel);

/// For an operator without weights, which must give it.
inline const Shape& kernel_of(const Node& node) {
  return node.attributes.required<Shape>("kernel_shape");
}

/// The spatial sizes of a convolution's weights, which the attribute kernel_shape may repeat.
Dims kernel_dims(const Node& node, const Dims& weights);

/// The attribute `name`, which counts groups of channels.
int64_t group_count(const Node& node, std::string_view name = "group");

/// What a tap reads where it is not inside the input.
inline constexpr int64_t kInPadding = -1;

/// For each tap of the window at place `output` of an output channel, in row-major order: its place
/// in an input channel, or kInPadding.
std::vector<int64_t> places_under(std::span<const WindowAxis> window, int64_t output);

/// The sizes after the batch and the channels.
inline std::span<const int64_t> spatial_shape(const Tensor& tensor) {
  return std::span(tensor.shape()).subspan(2);
}

}  // namespace pellucid
