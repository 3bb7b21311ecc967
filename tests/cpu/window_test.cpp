// Convolution and pooling.

#include <cmath>

#include "core/system/system.h"
#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "kernels/convolution.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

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

Shape prefixed(int64_t first, int64_t second, Shape rest) {
  rest.insert(rest.begin(), {first, second});
  return rest;
}

struct Channels {
  int64_t in = 1;
  int64_t out = 1;
  int64_t groups = 1;
};

std::string add_convolution(Trial& trial, Random& random, const Window& window, Channels channels,
                            bool constant_filters = true) {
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

Window dilated(Shape input, int64_t size, Shape dilations, Shape pads) {
  const size_t axes = input.size();
  return {std::move(input), Shape(axes, size), Shape(axes, 1), std::move(dilations),
          std::move(pads)};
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

TEST_P(KernelTest, ADilatedConvIsWinogradsOnItsPhases) {
  for (const Window& window :
       {dilated({16, 16}, 3, {2, 2}, Shape(4, 2)), dilated({31, 35}, 3, {2, 3}, {2, 3, 2, 3}),
        dilated({25, 16}, 3, {2, 1}, {0, 1, 2, 1}), dilated({23, 24}, 3, {2, 2}, Shape(4, 2))}) {
    SCOPED_TRACE(window.describe());
    Trial trial(random);
    check(trial, add_convolution(trial, random, window, {48, 48}),
          "conv_winograd_f2|conv_winograd_f4");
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
  for (int i = 0; i < 6; ++i) {
    const bool expands = i % 3 != 0;
    const bool projects = i % 3 != 1;
    const int64_t size = i % 2 == 0 ? 3 : 5;
    const int64_t stride = expands && i < 3 ? 2 : 1;
    const int64_t width = i == 4 ? 230 : 31;
    const int64_t inputs = expands ? 3 : channels;
    Trial trial(random);
    GraphBuilder& graph = trial.graph;
    auto value = trial.shuffled_input({i == 2 ? 2 : 1, inputs, pixels / width + 2, width});
    std::vector<std::string> stages;
    const auto convolve = [&](const Shape& filters, int64_t step, int64_t groups) {
      Attributes attributes = Window::square(0, 0, filters[2], step, filters[2] / 2).attributes();
      attributes.set("group", groups);
      value = graph.add("Conv", {value, trial.constant(filters), trial.constant({filters[0]})},
                        attributes);
      stages.push_back(value);
    };
    if (expands) convolve({channels, inputs, i == 1 ? 3 : 1, i == 1 ? 3 : 1}, 1, 1);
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

// The width of a vector decides between the sizes of tile.
constexpr std::string_view kWinograd = "conv_winograd_f2|conv_winograd_f4";
constexpr std::string_view kStridedWinograd = "conv_winograd_f2s2|conv_winograd_f4s2";

TEST_P(KernelTest, WinogradConvOfEveryBorderAndChannelTail) {
  const auto convolve = [&](const Window& window, Channels channels, std::string_view kernel) {
    SCOPED_TRACE(window.describe());
    Trial trial(random);
    check(trial, add_convolution(trial, random, window, channels), kernel);
  };
  for (int64_t i = 0; i < 16; ++i) {
    Window window = Window::square(17 + i % 4, 17 + i / 4, 3, 1, 1);
    if (i % 3 == 0) window.pads = {0, 2, 3, 1};
    convolve(window, {48 + i, 48 - i}, "conv_winograd_f4");
  }
  convolve(Window::square(70, 50, 3, 1, 1), {32, 32}, "conv_winograd_f4");
  for (int64_t i = 0; i < 4; ++i) {
    convolve(Window::square(5 + i % 2, 9 + i / 2, 3, 1, 1), {160 + i, 160 - 5 * i}, kWinograd);
  }
}

/// Sixteen of these have every border and channel tail. They are slow, so two tests share them.
std::string add_strided_convolution(Trial& trial, Random& random, int64_t i) {
  Window window = Window::square(44 + i % 8, 45 + i / 2, 3, 2, 1);
  if (i % 3 == 0) window.pads = {0, 2, 3, 1};
  return add_convolution(trial, random, window, {128 + i, 128 - i});
}

TEST_P(KernelTest, StridedWinogradConvOfEvenHeights) {
  for (int64_t i = 0; i < 16; i += 2) {
    SCOPED_TRACE(i);
    Trial trial(random);
    check(trial, add_strided_convolution(trial, random, i), kStridedWinograd);
  }
}

TEST_P(KernelTest, StridedWinogradConvOfOddHeights) {
  for (int64_t i = 1; i < 16; i += 2) {
    SCOPED_TRACE(i);
    Trial trial(random);
    check(trial, add_strided_convolution(trial, random, i), kStridedWinograd);
  }
}

TEST_P(KernelTest, WinogradKeepsNanWithinItsWindows) {
  for (int64_t i = 0; i < 12; ++i) {
    const int64_t stride = i % 3 == 2 ? 2 : 1;
    const int64_t channels = (i % 3 == 0 ? 40 : 130) + i;
    // Wider vectors need more tiles before they pay for the transformed filters.
    const int64_t small = lanes() == 16 ? 10 : 6;
    const int64_t size = (i % 3 == 0 ? 19 : i % 3 == 1 ? small : 44) + i / 3;
    const Window window = Window::square(size, size + 1, 3, stride, 1);
    SCOPED_TRACE(window.describe());
    Tensor x = random.tensor({1, channels, size, size + 1});
    // From one tile to nearly all.
    for (int64_t spots = 1 + i * i; spots > 0; --spots) {
      x.values<float>()[random.integer(0, x.size() - 1)] = random.coin() ? NAN : INFINITY;
    }
    Trial trial(random);
    const std::string y =
        trial.graph.add("Conv", {trial.input(x), trial.constant({channels - 3, channels, 3, 3})},
                        window.attributes());
    check(trial, y, stride == 1 ? kWinograd : kStridedWinograd);
  }
}

constexpr std::string_view kLine = "conv_winograd_line";

TEST_P(KernelTest, WinogradAlongASequence) {
  for (int64_t taps = 3; taps <= 13; ++taps) {
    for (const int64_t dilation : {1, 3}) {
      const int64_t pad = taps / 2 * dilation;
      const Window window = dilated({(taps == 7 ? 700 : 120) + taps}, taps, {dilation},
                                    {taps % 3 == 0 ? 0 : pad, pad + taps % 2});
      SCOPED_TRACE(window.describe());
      Trial trial(random);
      check(trial, add_convolution(trial, random, window, {80 + taps, 90 - taps}), kLine);
    }
  }
  Trial strided(random);
  check(strided, add_convolution(strided, random, {{301}, {3}, {2}, {1}, {1, 0}}, {250, 256}),
        kLine);
  Trial grouped(random);
  check(grouped, add_convolution(grouped, random, dilated({90}, 32, {1}, {16, 16}), {27, 33, 3}),
        kLine);
}

std::vector<Window> windows_for_lines() {
  return {{{9, 23}, {1, 7}, {1, 1}, {1, 1}, {0, 3, 0, 3}},
          {{23, 9}, {7, 1}, {1, 1}, {1, 1}, {3, 0, 3, 0}},
          {{16, 11}, {3, 1}, {1, 1}, {1, 1}, {1, 0, 1, 0}},
          {{15, 18}, {5, 5}, {1, 1}, {1, 1}, {2, 2, 2, 2}},
          {{17, 12}, {7, 7}, {1, 1}, {1, 1}, {0, 3, 2, 4}},
          {{13, 27}, {2, 5}, {2, 1}, {2, 2}, {1, 4, 3, 2}},
          {{27, 13}, {5, 4}, {1, 3}, {2, 1}, {4, 1, 4, 0}}};
}

TEST_P(KernelTest, WinogradAlongEitherAxisOfAnImage) {
  for (const Window& window : windows_for_lines()) {
    SCOPED_TRACE(window.describe());
    Trial trial(random);
    check(trial, add_convolution(trial, random, window, {67, 61}), kLine);
  }
}

TEST_P(KernelTest, WinogradInGroups) {
  for (int64_t i = 0; i < 4; ++i) {
    Trial trial(random);
    check(trial,
          add_convolution(trial, random, Window::square(18 + i, 20 - i, 3, 1, 1),
                          {48 + i, 48 - i, 2 + i}),
          "conv_winograd_f4");
  }
}

TEST_P(KernelTest, WinogradKeepsNanWithinItsLinesAndGroups) {
  const auto convolve = [&](const Window& window, int64_t groups, std::string_view kernel) {
    SCOPED_TRACE(window.describe());
    Tensor x = random.tensor(prefixed(2, 65 * groups, window.input));
    for (int spots = 0; spots < 5; ++spots) {
      x.values<float>()[random.integer(0, x.size() - 1)] = random.coin() ? NAN : INFINITY;
    }
    Trial trial(random);
    Attributes attributes = window.attributes();
    attributes.set("group", groups);
    const Tensor filters = random.tensor(prefixed(62 * groups, 65, window.kernel), -0.05F, 0.05F);
    check(trial,
          trial.graph.add("Conv", {trial.input(x), trial.graph.constant(filters)}, attributes),
          kernel);
  };
  for (const Window& window : windows_for_lines()) convolve(window, 1, kLine);
  convolve(dilated({203}, 11, {5}, {25, 25}), 2, kLine);
  convolve(Window::square(19, 20, 3, 1, 1), 2, "conv_winograd_f4");
}

TEST_P(KernelTest, EachWinogradTransformComputesOneTile) {
  for (const kernels::Winograd& winograd : GetParam().kernels->convolution->squares) {
    const int64_t side = winograd.side;
    const int64_t channels = lanes() + 3;
    const Tensor image = random.tensor({side, side, channels});
    const Tensor filter = random.tensor({3, 3, channels});
    const float* x = image.values<float>().data();
    const float* w = filter.values<float>().data();

    std::vector<float> products(side * side * channels);
    std::vector<float> weights(products.size());
    bool is_direct = false;
    const kernels::WinogradTiles tile{0, 1, 1, 1, products.data(), channels, 0, &is_direct};
    winograd.weights(w, channels, weights.data(), channels);
    winograd.input({x, {side, side, channels, channels}}, tile);
    const int64_t last = winograd.filter_side - 1;
    for (int64_t i = 0; i < std::ssize(products); ++i) {
      const int64_t row = std::min(i / channels / side, last);
      const int64_t column = std::min(i / channels % side, last);
      products[i] *= weights[(row * winograd.filter_side + column) * channels + i % channels];
    }
    Tensor actual(ElementType::kFloat32, {winograd.tile, winograd.tile, channels});
    winograd.output(tile, {}, actual.values<float>().data(),
                    {winograd.tile, winograd.tile, channels, channels});

    std::vector<float> expected(actual.size());
    for (int64_t i = 0; i < actual.size(); ++i) {
      const int64_t corner =
          (i / channels / winograd.tile * side + i / channels % winograd.tile) * winograd.stride;
      for (int64_t tap = 0; tap < 9; ++tap) {
        expected[i] += x[(corner + tap / 3 * side + tap % 3) * channels + i % channels] *
                       w[tap * channels + i % channels];
      }
    }
    EXPECT_TRUE(is_close(actual, floats(actual.shape(), expected)));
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
