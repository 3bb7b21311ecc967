#pragma once

// Windows and convolutions for the tests of kernels.

#include <cmath>

#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"

namespace pellucid::test {

struct Window {
  Shape input;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads;

  static Window square(int64_t height, int64_t width, int64_t size, int64_t stride, int64_t pad) {
    return {{height, width}, {size, size}, {stride, stride}, {1, 1}, Shape(4, pad)};
  }

  static Window any(int64_t axes, Random& random) {
    Window window{.pads = Shape(2 * axes)};
    for (int64_t i = 0; i < axes; ++i) {
      window.kernel.push_back(random.integer(1, axes == 3 ? 2 : 4));
      window.strides.push_back(random.integer(1, 3));
      window.dilations.push_back(random.integer(1, 2));
      window.input.push_back(window.reach(i) + random.integer(0, axes == 3 ? 3 : 9));
      window.pads[i] = random.integer(0, window.kernel[i] - 1);
      window.pads[i + axes] = random.integer(0, window.kernel[i] - 1);
    }
    return window;
  }

  int64_t reach(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }

  Shape output() const {
    Shape sizes;
    for (size_t i = 0; i < input.size(); ++i) {
      sizes.push_back((input[i] + pads[i] + pads[i + input.size()] - reach(i)) / strides[i] + 1);
    }
    return sizes;
  }

  Attributes attributes() const {
    return {
        {"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  std::string describe() const {
    return to_string(input) + to_string(kernel) + to_string(strides) + to_string(dilations) +
           to_string(pads);
  }
};

inline Shape prefixed(int64_t first, int64_t second, Shape rest) {
  rest.insert(rest.begin(), {first, second});
  return rest;
}

struct Channels {
  int64_t in = 1;
  int64_t out = 1;
  int64_t groups = 1;
};

inline std::string add_convolution(Trial& trial, Random& random, const Window& window,
                                   Channels channels, bool constant_filters = true) {
  const int64_t batch = random.integer(1, 2);
  const int64_t outputs = channels.out * channels.groups;
  const Shape shape = prefixed(outputs, channels.in, window.kernel);
  // Sums of about one, so that activations do not hide errors nor clamps magnify them.
  const int64_t depth = channels.in * element_count(window.kernel);
  const float size = 2 / std::sqrt(static_cast<float>(depth));
  const Tensor filters = random.tensor(shape, -size, size);
  std::vector<std::string> inputs{
      trial.shuffled_input(prefixed(batch, channels.in * channels.groups, window.input)),
      constant_filters ? trial.graph.constant(filters) : trial.input(filters)};
  const bool has_bias = random.coin();
  if (has_bias) inputs.push_back(trial.constant({outputs}));
  Attributes attributes = window.attributes();
  attributes.set("group", channels.groups);
  return trial.add_epilogue(trial.graph.add("Conv", inputs, attributes),
                            prefixed(batch, outputs, window.output()), 1, !has_bias);
}

inline Window dilated(Shape input, int64_t size, Shape dilations, Shape pads) {
  const size_t axes = input.size();
  return {std::move(input), Shape(axes, size), Shape(axes, 1), std::move(dilations),
          std::move(pads)};
}

}  // namespace pellucid::test
