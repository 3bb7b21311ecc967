// Winograd's method in float32.

#include <cmath>

#include "cpu/windows.h"
#include "kernels/convolution.h"

namespace pellucid::test {
namespace {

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

}  // namespace
}  // namespace pellucid::test
