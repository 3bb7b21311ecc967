// Convolution and pooling.

#include <cmath>

#include "core/system/system.h"
#include "core/tensor/shape.h"
#include "cpu/windows.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

TEST_P(KernelTest, ConvOfAnyRankWindowAndGrouping) {
  for (int i = 0; i < 120; ++i) {
    const Window window = Window::any(1 + i % 3, random);
    SCOPED_TRACE(window.describe());
    Trial trial(random);
    const Channels channels{random.integer(1, 7), random.integer(1, 2 * lanes() + 1),
                            random.integer(1, 3)};
    check(trial, add_convolution(trial, random, window, channels, i % 4 != 0),
          "conv_depthwise|conv_direct|conv_grouped|conv_narrow_groups|conv_planar|conv_pointwise");
  }
}

TEST_P(KernelTest, ConvOfTheUsualKinds) {
  const auto convolve = [&](const Window& window, Channels channels, std::string_view kernel) {
    SCOPED_TRACE(window.describe());
    Trial trial(random);
    check(trial, add_convolution(trial, random, window, channels), kernel);
  };
  convolve(Window::square(33, 31, 7, 2, 3), {3, 32}, "conv_direct");
  convolve(Window::square(32, 32, 16, 16, 0), {3, 40}, "conv_direct");
  convolve(Window::square(20, 20, 3, 3, 1), {70, 48}, "conv_direct");
  convolve(Window::square(19, 17, 1, 1, 0), {24, 72}, "conv_pointwise");
  convolve(Window::square(14, 14, 1, 2, 0), {64, 128}, "conv_pointwise");
  for (int64_t i = 0; i < 6; ++i)
    convolve(Window::square(13, 15, 1, 2, i % 2), {21, 19}, "conv_pointwise");
  convolve(Window::square(9, 9, 3, 1, 1), {4, 16, 3}, "conv_grouped");
}

TEST_P(KernelTest, ConvSkipsTheTapsThatReadOnlyPadding) {
  Window strided = dilated({19, 17}, 3, {14, 16}, {14, 16, 14, 16});
  strided.strides = {2, 1};
  for (const Window& window :
       {dilated({10, 10}, 3, {12, 12}, Shape(4, 12)), dilated({14, 13}, 3, {9, 11}, {9, 11, 7, 10}),
        strided, dilated({70}, 5, {30}, {60, 60}),
        dilated({4, 5, 4}, 3, {4, 5, 6}, {4, 5, 6, 4, 5, 6})}) {
    for (const int64_t outputs : {int64_t{9}, 5 * lanes() + 3}) {
      SCOPED_TRACE(window.describe());
      Trial trial(random);
      check(trial, add_convolution(trial, random, window, {33, outputs}), "conv_by_taps");
    }
  }
}

TEST_P(KernelTest, NarrowGroupsRunOnTheDepthwiseKernel) {
  for (int i = 0; i < 30; ++i) {
    Window window =
        i % 2 == 0 ? Window::square(9 + i, 5 + i, 3, 1 + i % 4 / 2, 1) : Window::any(2, random);
    if (element_count(window.kernel) < 4 * window.strides[0]) continue;
    SCOPED_TRACE(window.describe());
    const int64_t outputs = random.integer(1, lanes() / 2);
    Trial trial(random);
    check(trial,
          add_convolution(trial, random, window,
                          {random.integer(outputs == 1 ? 2 : 1, 5), outputs, 2 * lanes() + i % 3}),
          "conv_narrow_groups");
  }
}

TEST_P(KernelTest, SquareGroupsOfEveryWidthAndBorder) {
  for (int64_t width = 2; width <= lanes(); width *= 2) {
    for (int64_t i = 0; i < 16; ++i) {
      const int64_t stride = 1 + i % 2;
      Window window = Window::square(3 + i % 5, (9 + i) * stride, 3, stride, 1);
      if (i % 4 > 1) window.pads = {i % 5, i / 4 % 2, 0, i / 8};
      if (i % 5 == 4) window.kernel[0] = window.dilations[0] = 2;
      SCOPED_TRACE(window.describe() + std::to_string(width));
      Trial trial(random);
      check(trial,
            add_convolution(trial, random, window, {width, width, (2 + i % 3) * lanes() / width}),
            "conv_square_groups");
    }
  }
}

TEST_P(KernelTest, DepthwiseConvOfEveryWidthAndChannelTail) {
  const auto convolve = [&](const Window& window, int64_t channels) {
    SCOPED_TRACE(window.describe() + std::to_string(channels));
    Trial trial(random);
    check(trial, add_convolution(trial, random, window, {1, 1, channels}), "conv_depthwise");
  };
  for (const int64_t size : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      for (int64_t width = 1; width <= 26 * stride; ++width) {
        const int64_t pad = width < size ? size / 2 : random.integer(0, size);
        convolve(Window::square(size, width, size, stride, pad), lanes() + width % (lanes() + 1));
      }
    }
  }
  for (int64_t width = 5; width <= 75; width += 2) {
    const int64_t size = 3 + width % 3 * 2;
    const int64_t dilation = random.integer(2, 3);
    const int64_t reach = (size - 1) * dilation;
    convolve(dilated({3, width}, size, {1, dilation},
                     {size / 2, reach - width % 4, size / 2, reach / 2}),
             lanes() + width % (4 * lanes() + 1));
  }
  for (int i = 0; i < 60; ++i) convolve(Window::any(1 + i % 3, random), lanes() / 2 + 1 + i);
  for (const int64_t stride : {1, 2}) {
    // The first and the last slices of the output read only padding.
    convolve({{5, 4, 21}, {3, 3, 3}, Shape(3, stride), {1, 1, 1}, {3, 1, 1, 4, 1, 1}},
             3 * lanes() + 1);
  }
  convolve(Window::square(40, 40, 3, 1, 1), 32);
}

TEST_P(KernelTest, AChainOfConvsRunsDepthFirst) {
  // The maps between them must exceed this machine's cache.
  const int64_t channels = 2 * lanes() + 3;
  const auto pixels = static_cast<int64_t>(system::l2_cache_bytes() / sizeof(float)) / channels;
  for (int i = 0; i < 12; ++i) {
    const bool expands = i % 3 != 0;
    const bool projects = i % 3 != 1;
    const int64_t size = 3 + 2 * (i % 2 + i / 6);
    const int64_t stride = expands && i % 6 < 3 ? 2 : 1;
    // The later ones have so few rows that many threads expand the whole map first.
    const int64_t width = i >= 6 ? pixels / 12 : i == 4 ? 230 : 31;
    const int64_t inputs = !expands ? channels : i == 11 ? 64 : 3;
    Trial trial(random);
    GraphBuilder& graph = trial.graph;
    auto value = trial.shuffled_input({i % 5 == 2 ? 2 : 1, inputs, pixels / width + 2, width});
    std::vector<std::string> stages;
    const auto convolve = [&](const Shape& filters, int64_t step, int64_t groups) {
      Attributes attributes = Window::square(0, 0, filters[2], step, filters[2] / 2).attributes();
      attributes.set("group", groups);
      value = graph.add("Conv", {value, trial.constant(filters), trial.constant({filters[0]})},
                        attributes);
      stages.push_back(value);
    };
    const int64_t side = i % 6 == 1 ? 3 : 1;
    if (expands) convolve({channels, inputs, side, side}, 1, 1);
    convolve({channels, 1, size, size}, stride, channels);
    if (projects) convolve({5, channels, 1, 1}, 1, 1);
    trial.fuse_from(stages.front(), fused::kConvChain);
    check(trial, value, "conv_depth_first");
  }
}

TEST_P(KernelTest, AGateGoesIntoTheWeights) {
  for (int64_t outputs = 1; outputs <= 6 * lanes(); outputs += 5) {
    const int64_t batch = random.integer(1, 3);
    Trial trial(random);
    const auto gate = trial.input({batch, 11, 1, 1});
    const auto scaled = trial.graph.add("Mul", {trial.shuffled_input({batch, 11, 9, 13}), gate});
    trial.fuse_from(scaled, fused::kGatedConv, {}, {{"gate", gate}});
    check(trial,
          trial.graph.add("Conv",
                          {scaled, trial.constant({outputs, 11, 1, 1}), trial.constant({outputs})}),
          "conv_gated");
  }
}

TEST_P(KernelTest, PlanarConvOfEveryWidth) {
  for (int64_t width = 2 * lanes(); width <= 13 * lanes(); ++width) {
    Window window = Window::any(1 + width % 2, random);
    window.kernel.back() = random.integer(2, 4);
    window.strides.back() = 1;
    window.input.back() = width + window.reach(window.input.size() - 1);
    SCOPED_TRACE(window.describe());
    const int64_t groups = random.integer(1, 2);
    Trial trial(random);
    check(trial,
          add_convolution(trial, random, window,
                          {random.integer(1, 3), random.integer(1, lanes() / 2 / groups), groups},
                          random.coin()),
          "conv_planar");
  }
}

TEST_P(KernelTest, PoolingOfAnyWindow) {
  for (int64_t i = 0; i < 6 * lanes() + 40; ++i) {
    const Window window = Window::any(random.integer(1, 2), random);
    SCOPED_TRACE(window.describe());
    Attributes attributes = window.attributes();
    attributes.set("ceil_mode", random.integer(0, 1));
    const bool average = random.coin();
    if (average) attributes.set("count_include_pad", random.integer(0, 1));
    Trial trial(random);
    Tensor x = random.tensor(prefixed(2, 1 + i % (6 * lanes()), window.input));
    x.values<float>()[random.integer(0, x.size() - 1)] = NAN;
    check(trial, trial.graph.add(average ? "AveragePool" : "MaxPool", {trial.input(x)}, attributes),
          "pool");
  }
}

TEST_P(KernelTest, PoolingOfPlanesOfEveryWidth) {
  for (int64_t width = 2 * lanes(); width <= 10 * lanes(); ++width) {
    Window window = Window::any(2, random);
    // Some have several bands of rows.
    window.input = {window.input[0] + (width % 8 == 0 ? 150 : 0), width + window.reach(1)};
    SCOPED_TRACE(window.describe());
    Attributes attributes = window.attributes();
    attributes.set("ceil_mode", random.integer(0, 1));
    const bool average = random.coin();
    if (average) attributes.set("count_include_pad", random.integer(0, 1));
    Trial trial(random);
    Tensor x = random.tensor(prefixed(2, width % 3 == 0 ? lanes() : 1, window.input));
    x.values<float>()[random.integer(0, x.size() - 1)] = NAN;
    check(trial, trial.graph.add(average ? "AveragePool" : "MaxPool", {trial.input(x)}, attributes),
          "pool");
  }
}

TEST_P(KernelTest, ResizingToFewerOrMoreRows) {
  for (int i = 0; i < 48; ++i) {
    SCOPED_TRACE(i);
    Trial trial(random);
    const Shape shape{2, random.integer(1, lanes() + 1), random.integer(5, 20), 9 + i};
    const Tensor scales = floats({4}, {1, 1, i % 3 == 0 ? 1.5F : 0.4F, i % 5 == 0 ? 2 : 0.5F});
    check(trial,
          trial.graph.add("Resize",
                          {i % 2 == 0 ? trial.input(shape) : trial.shuffled_input(shape), "",
                           trial.graph.constant(scales)},
                          {{"mode", std::string(i / 2 % 2 == 0 ? "linear" : "cubic")},
                           {"antialias", int64_t{i / 4 % 2}}}),
          "resize");
  }
}

}  // namespace
}  // namespace pellucid::test
