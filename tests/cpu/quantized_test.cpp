#include "kernels/integer/quantized.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "kernels/integer/gemm.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/fused.h"

namespace pellucid::test {
namespace {

using enum ElementType;

ElementType any_bytes(Random& random) { return random.coin() ? kInt8 : kUint8; }

/// From all the values of `type`, or only the two ends of its range.
Tensor bytes(Random& random, ElementType type, const Shape& shape, bool extreme = false) {
  const auto [least, most] = *quantized_range(type);
  std::vector<int64_t> values(element_count(shape));
  for (int64_t& value : values) {
    value = !extreme ? random.integer(least, most) : random.coin() ? least : most;
  }
  return convert(Tensor::of(shape, values), type);
}

std::string given(Trial& trial, const Tensor& value, bool constant) {
  return constant ? trial.graph.constant(value) : trial.input(value);
}

TEST_P(IntegerKernelTest, QuantizesAndDequantizesBitForBitInAnyLayout) {
  for (int i = 0; i < 60; ++i) {
    const Shape shape{random.integer(1, 3), random.integer(1, 40),
                      i < 2 ? 999 : random.integer(1, 40)};
    const int64_t axis = random.integer(0, 2);
    const Shape each = random.coin() ? Shape{} : Shape{shape[axis]};
    SCOPED_TRACE(to_string(shape) + to_string(each));
    Trial trial(random);
    const std::string scale = trial.input(random.tensor(each, 0.002F, 0.02F));
    const std::string zero_point = trial.input(bytes(random, any_bytes(random), each));
    const std::string quantized = trial.graph.add(
        "QuantizeLinear", {trial.shuffled_input(shape), scale, zero_point}, {{"axis", axis}});
    check(trial, quantized, "quantize", 0);
    check(trial,
          trial.graph.add("DequantizeLinear", {quantized, scale, zero_point}, {{"axis", axis}}),
          "dequantize", 0);
  }
}

TEST_P(IntegerKernelTest, QuantizesNearTiesAsADivisionDoes) {
  for (int i = 0; i < 2000; ++i) {
    const float scale = std::ldexp(1 + static_cast<float>(random.integer(0, 1 << 23)) * 0x1p-23F,
                                   static_cast<int>(random.integer(-70, 70)));
    const auto zero = static_cast<uint8_t>(random.integer(0, 255));
    std::vector<float> x{NAN, kInfinity, -kInfinity, 3e38F, -3e38F};
    for (int level = -zero; level <= 255 - zero; ++level) {
      const float tie = (static_cast<float>(level) + 0.5F) * scale;
      x.insert(x.end(), {std::nextafter(tie, -kInfinity), tie, std::nextafter(tie, kInfinity)});
    }
    std::vector<uint8_t> y(x.size());
    GetParam().kernels->quantized->quantize(x.data(), std::ssize(x), {&scale, &zero, true, false},
                                            y.data());
    for (size_t k = 0; k < x.size(); ++k) {
      const float level = std::rint(x[k] / scale) + static_cast<float>(zero);
      ASSERT_EQ(y[k], level > 0 ? std::min(level, 255.0F) : 0) << x[k] << " / " << scale;
    }
  }
}

TEST_P(IntegerKernelTest, RoundsTiesInfinitiesAndNanAsTheReferenceDoes) {
  std::vector<float> values{std::nanf(""), kInfinity, -kInfinity, 1e30F, -1e30F, -0.0F};
  for (int i = -600; i < 600; ++i) values.push_back(static_cast<float>(i) * 0.15F);
  Trial trial(random);
  const std::string scale = trial.graph.constant(floats({}, {0.3F}));
  const std::string zero_point = trial.graph.constant(Tensor::of<int8_t>({}, {5}));
  const std::string quantized = trial.graph.add(
      "QuantizeLinear", {trial.input(floats({std::ssize(values)}, values)), scale, zero_point});
  check(trial, quantized, "quantize", 0);
  trial.fuse_from(quantized, fused::kRounding, to_attributes({0.3F, {-133, 122}}));
  check(trial, trial.graph.add("DequantizeLinear", {quantized, scale, zero_point}), "elementwise",
        0);
}

TEST_P(KernelTest, EveryConvolutionRoundsInItsEpilogue) {
  struct Case {
    Shape input;
    Shape filters;
    std::string_view kernel;
  };
  for (const auto& [input, filters, kernel] : {
           Case{{1, 8, 5, 7}, {5 * lanes() + 1, 8, 1, 1}, "conv_pointwise"},
           Case{{1, 8, 1, 1}, {9 * lanes(), 8, 1, 1}, "conv_pointwise"},
           Case{{1, 35, 9, 21}, {35, 1, 3, 3}, "conv_depthwise"},
           Case{{1, 5, 6, 6}, {5, 1, 2, 2}, "conv_depthwise"},
           Case{{1, 64, 18, 18}, {64, 64, 3, 3}, "conv_direct"},
           Case{{1, 2, 4, 40}, {1, 2, 3, 3}, "conv_planar"},
       }) {
    SCOPED_TRACE(kernel);
    // Whole sums are exact, and one in six lies halfway between two multiples of 6.
    const auto whole = [&](const Shape& shape) {
      return convert(convert(random.tensor(shape, -4, 4), kInt8), kFloat32);
    };
    Trial trial(random);
    std::string y =
        trial.graph.add("Conv", {trial.input(whole(input)), trial.graph.constant(whole(filters))},
                        {{"group", input[1] / filters[1]}});
    trial.fuse_from(y, fused::kConv);
    y = trial.graph.add("Relu", {y});
    const std::string scale = trial.graph.constant(floats({}, {6}));
    const std::string zero_point = trial.graph.constant(Tensor::of<int8_t>({}, {124}));
    y = trial.graph.add("QuantizeLinear", {y, scale, zero_point});
    trial.nest_last_two(fused::kRounding, to_attributes({6, {-252, 3}}));
    check(trial, trial.graph.add("DequantizeLinear", {y, scale, zero_point}), kernel, 0);
  }
}

TEST_P(IntegerKernelTest, FindsTheRangeOfAnyNumberOfValues) {
  for (int64_t size = 1; size <= 9 * lanes(); ++size) {
    Tensor x = random.tensor({size == 9 * lanes() ? 100'000 : size}, -random.coin(), random.coin());
    x.values<float>()[random.integer(0, size - 1)] = size % 3 == 0 ? std::nanf("") : 1.5F;
    Trial trial(random);
    const auto outputs = trial.graph.add_many("DynamicQuantizeLinear", {trial.input(x)}, 3);
    for (const std::string& output : outputs) check(trial, output, "quantize_dynamic", 0);
  }
}

TEST_P(IntegerKernelTest, IntegerMatMulIsExactForEveryTileAndTail) {
  const auto multiply = [&](int64_t rows, int64_t depth, int64_t columns) {
    SCOPED_TRACE(to_string(Shape{rows, depth, columns}));
    Trial trial(random);
    const ElementType left = any_bytes(random);
    const ElementType right = any_bytes(random);
    // The ends of the ranges are what would saturate a sum of two products.
    const bool extreme = random.coin();
    const bool constant = random.coin();
    std::vector inputs{trial.input(bytes(random, left, {rows, depth}, extreme)),
                       given(trial, bytes(random, right, {depth, columns}, extreme), constant),
                       trial.input(bytes(random, left, {})),
                       given(trial, bytes(random, right, {random.coin() ? columns : 1}), constant)};
    inputs.resize(random.integer(2, 4));
    check(trial, trial.graph.add("MatMulInteger", inputs), "gemm_integer", 0);
  };
  for (int64_t columns = 1; columns <= 5 * lanes(); ++columns) {
    multiply(random.integer(1, 14), random.integer(1, 20), columns);
  }
  for (const int64_t depth : {63, 64, 65, 128, 1100}) multiply(7, depth, 2 * lanes() + 3);
  for (const int64_t vectors : {8, 16, 21}) multiply(1, 37, vectors * lanes() + vectors / 21);
  multiply(301, 90, 70);
  multiply(40, 300, 333);
}

TEST_P(IntegerKernelTest, IntegerConvolutionIsExact) {
  for (int i = 0; i < 30; ++i) {
    const int64_t groups = random.integer(1, 3);
    const int64_t channels = random.integer(1, 12);
    const int64_t filters = groups * random.integer(1, 20);
    const int64_t pad = random.integer(0, 2);
    const ElementType left = any_bytes(random);
    const ElementType right = any_bytes(random);
    Trial trial(random);
    const Shape weights{filters, channels, random.integer(1, 3), random.integer(1, 3)};
    const std::string y =
        trial.graph.add("ConvInteger",
                        {trial.input(bytes(random, left, {2, groups * channels, 5, 6})),
                         given(trial, bytes(random, right, weights), random.coin()),
                         trial.input(bytes(random, left, {})),
                         trial.graph.constant(bytes(random, right, {filters}))},
                        {{"group", groups},
                         {"pads", Shape{pad, 0, 0, pad}},
                         {"strides", Shape{random.integer(1, 2), 1}}});
    check(trial, y, "conv_integer", 0);
  }
}

TEST_P(IntegerKernelTest, QuantizedConvolutionRoundsItsExactSums) {
  for (int64_t i = 0; i < 60; ++i) {
    const bool depthwise = i % 2 == 0;
    const int64_t channels = i % 20 == 0 ? 300 : random.integer(2, 3 * lanes());
    const int64_t groups = depthwise ? channels : 1;
    const int64_t pad = random.integer(0, 4);
    const ElementType type = any_bytes(random);
    const ElementType weights_type = any_bytes(random);
    Trial trial(random);
    GraphBuilder& graph = trial.graph;
    const auto scale = [&](float value) { return graph.constant(floats({}, {value})); };
    const Shape filters{channels, channels / groups, random.integer(1, 3), random.integer(1, 3)};
    const std::string y = graph.add(
        "QLinearConv",
        {trial.input(bytes(random, type, {2, channels, 9, i % 20 == 0 ? 60 : 7})), scale(0.03F),
         trial.input(bytes(random, type, {})), graph.constant(bytes(random, weights_type, filters)),
         scale(0x1p-8F),
         graph.constant(bytes(random, weights_type, {random.coin() ? channels : 1})), scale(0.03F),
         trial.input(bytes(random, type, {})),
         graph.constant(convert(random.tensor({channels}, -999, 999), ElementType::kInt32))},
        {{"group", groups},
         {"pads", Shape{pad, 0, 1, pad}},
         {"dilations", Shape{random.integer(1, 3), 1}},
         {"strides", Shape{random.integer(1, 3), random.integer(1, 2)}}});
    check(trial, y, depthwise ? "conv_integer_depthwise" : "conv_integer", 0);
  }
}

TEST_P(IntegerKernelTest, IntegerDepthwiseConvolutionIsScaled) {
  for (int64_t channels = 2; channels <= 3 * lanes(); ++channels) {
    const Shape shape{1, channels, 5, 6};
    Trial trial(random);
    const std::string sums =
        trial.graph.add("ConvInteger",
                        {trial.input(bytes(random, kUint8, shape)),
                         trial.graph.constant(bytes(random, kInt8, {channels, 1, 3, 3})),
                         trial.input(bytes(random, kUint8, {}))},
                        {{"group", channels}, {"pads", Shape{1, 1, 1, 1}}});
    trial.fuse_from(sums, fused::kQuantizedGemm);
    const std::string real = trial.graph.add("Cast", {sums}, {{"to", int64_t{1}}});
    const Shape scales{random.coin() ? channels : 1, 1, 1};
    check(trial, trial.graph.add("Mul", {real, trial.input(scales)}), "conv_integer_depthwise");
  }
}

TEST_P(IntegerKernelTest, IntegerProductsAreScaled) {
  for (int64_t columns = 1; columns <= 3 * lanes(); ++columns) {
    Trial trial(random);
    const std::string sums = trial.graph.add(
        "MatMulInteger", {trial.input(bytes(random, kUint8, {9, 20})),
                          trial.graph.constant(bytes(random, kInt8, {20, columns}))});
    trial.fuse_from(sums, fused::kQuantizedGemm);
    const std::string real = trial.graph.add("Cast", {sums}, {{"to", int64_t{1}}});
    check(trial, trial.graph.add("Mul", {trial.input(Shape{random.coin() ? columns : 1}), real}),
          "gemm_integer");
  }
}

/// Signed weights up to `most` in size, with a few at the ends of their range.
Tensor small_weights(Random& random, const Shape& shape, float most) {
  Tensor weights = convert(random.tensor(shape, -most, most), kInt8);
  const std::span values = weights.values<int8_t>();
  for (int64_t i = 0; i < weights.size() / 300; ++i) {
    const int64_t at = random.integer(0, weights.size() - 2);
    values[at] = values[at + 1] = random.coin() ? INT8_MIN : INT8_MAX;
  }
  return weights;
}

TEST_P(IntegerKernelTest, AFewLargeWeightsDoNotSaturate) {
  for (const int64_t rows : {1, 2, 9}) {
    for (const float most : {30.0F, 67.0F}) {
      // The weights of a filter are neighbours in the depth.
      Trial trial(random);
      const Tensor filters = small_weights(random, {17 * lanes() + 1, 120, 1}, most);
      const std::string x = trial.input(bytes(random, kUint8, {1, 120, rows}, true));
      check(trial, trial.graph.add("ConvInteger", {x, trial.graph.constant(filters)}),
            "conv_integer", 0);
    }
  }
}

TEST_P(IntegerKernelTest, IntegerMatMulReadsViewsAndBatches) {
  for (int i = 0; i < 12; ++i) {
    const int64_t depth = random.coin() ? 32 : 10;
    Trial trial(random);
    const auto heads = [&](int64_t length, Shape permutation) {
      const std::string x = trial.input(bytes(random, any_bytes(random), {2, length, 3, depth}));
      return trial.graph.add("Transpose", {x}, {{"perm", std::move(permutation)}});
    };
    const std::string queries = heads(7, {0, 2, 1, 3});
    const std::string keys = heads(random.integer(1, 3 * lanes()), {0, 2, 3, 1});
    check(trial, trial.graph.add("MatMulInteger", {queries, keys}), "gemm_integer", 0);
  }
}

TEST_P(IntegerKernelTest, IntegerConvolutionTakesAnyRankAndAnImagesPlanes) {
  for (const Shape& input :
       {Shape{2, 3, 9, 37}, Shape{1, 1, 70}, Shape{1, 4, 3, 4, 18}, Shape{2, 8, 5, 1}}) {
    for (const int64_t pad : {0, 2}) {
      const size_t axes = input.size() - 2;
      Shape filters(input.size(), pad + 1);
      filters[0] = lanes() + 3;
      filters[1] = input[1];
      const ElementType type = any_bytes(random);
      Trial trial(random);
      const std::string y = trial.graph.add(
          "ConvInteger",
          {trial.input(bytes(random, type, input)),
           trial.graph.constant(bytes(random, kUint8, filters)),
           trial.input(bytes(random, type, {})), trial.graph.constant(bytes(random, kUint8, {}))},
          {{"pads", Shape(2 * axes, pad)}, {"strides", Shape(axes, 2)}});
      check(trial, y, "conv_integer", 0);
    }
  }
}

/// A convolution's output, with a bias, an addend, Relu and a table as the bits of `parts` say.
/// Each of its float operations is rounded as the reference's is, so any other rounding shows.
std::string convolve_and_finish(Trial& trial, Random& random, const Shape& input,
                                const Shape& filters, int parts) {
  GraphBuilder& graph = trial.graph;
  trial.optimizes = true;
  const auto scale = [&](float value) { return graph.constant(floats({}, {value})); };
  const ElementType type = any_bytes(random);
  const auto zero = [&] { return graph.constant(convert(random.tensor({}, 60, 120), type)); };
  const std::string x = trial.input(bytes(random, type, input));
  const std::string w = graph.constant(bytes(random, kInt8, filters));
  const Attributes window{{"pads", Shape(4, filters[2] / 2)}};
  const int64_t depth = element_count(filters) / filters[0];
  const float unit = 0.01F / std::sqrt(static_cast<float>(depth));
  const Tensor scales = random.tensor({filters[0]}, unit / 2, unit);
  std::string y;
  if (parts % 2 == 0) {
    y = graph.add("ConvInteger", {x, w, zero()}, window);
    y = graph.add("Cast", {y}, {{"to", int64_t{1}}});
    y = graph.add("Mul", {y, graph.constant(scales.reshaped({filters[0], 1, 1}))});
    y = graph.add("Add", {y, trial.constant({filters[0], 1, 1})});
  } else {
    const std::string zero_point = zero();
    y = graph.add("QLinearConv",
                  {x, scale(0.3F), zero(), w, graph.constant(scales),
                   graph.constant(Tensor::of<int8_t>({}, {0})), scale(0.35F), zero_point},
                  window);
    y = graph.add("DequantizeLinear", {y, scale(0.35F), zero_point});
  }
  const Shape shape{input[0], filters[0], input[2], input[3]};
  const std::string addend = trial.input(bytes(random, type, shape));
  y = graph.add("Add", {y, graph.add("DequantizeLinear", {addend, scale(0.15F), zero()})});
  if (random.coin()) y = graph.add("Relu", {y});
  if (parts == 0) return y;
  const std::string zero_point = zero();
  y = graph.add("QuantizeLinear", {y, scale(0.5F), zero_point});
  if (parts < 3) return y;
  y = graph.add("Tanh", {graph.add("DequantizeLinear", {y, scale(0x1p-6F), zero_point})});
  return graph.add("QuantizeLinear", {y, scale(0x1p-6F), zero()});
}

TEST_P(IntegerKernelTest, IntegerEpiloguesRoundEachOperation) {
  for (int64_t filters = 1; filters <= 5 * lanes(); filters += lanes() / 4) {
    for (int parts = 0; parts < 4; ++parts) {
      SCOPED_TRACE(to_string(Shape{filters, parts}));
      Trial trial(random);
      check(trial,
            convolve_and_finish(trial, random, {1, 8, 3, random.integer(1, 9)}, {filters, 8, 1, 1},
                                parts),
            "conv_integer", 0);
    }
  }
}

TEST_P(IntegerKernelTest, IntegerWinogradHasEveryEpilogue) {
  // With a dot product of bytes, it pays only for larger images.
  const std::string_view kernel = GetParam().adds_dot_products
                                      ? "conv_integer|conv_integer_winograd_f4"
                                      : "conv_integer_winograd_f4";
  for (int parts = 0; parts < 4; ++parts) {
    Trial trial(random);
    const Shape filters{32 - parts, 64, 3, 3};
    check(trial, convolve_and_finish(trial, random, {2, filters[1], 11, 12}, filters, parts),
          kernel, 0);
  }
}

/// The sums of a convolution without padding, of an image whose channels are innermost.
void expect_winograd_sums(const kernels::IntegerWinograd& winograd, const Tensor& image,
                          const kernels::IntegerFilters& filters) {
  const int64_t side = image.shape()[0];
  const int64_t channels = filters.channels;
  const int64_t tiles = (side - 2) / winograd.tile * (side - 2) / winograd.tile;
  std::vector<int8_t> x(image.size() + kernels::kInputSlack, 99);
  std::ranges::copy(image.values<int8_t>(), x.begin());
  Tensor packed(kUint8, {winograd.packed_bytes(channels, filters.count)});
  Tensor scratch(kUint8, {winograd.scratch_bytes(channels, tiles)});
  std::vector<int32_t> sums((side - 2) * (side - 2) * filters.count);
  winograd.pack(filters, packed.data());
  winograd.convolve({.input = x.data(),
                     .channels = channels,
                     .zero_point = -7,
                     .height = side - 2,
                     .width = side - 2,
                     .count = tiles,
                     .scratch = scratch.data(),
                     .filters = {packed.data(), filters.count, 0, filters.count},
                     .output = {.data = sums.data(), .stride = filters.count}});
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const int64_t filter = i % filters.count;
    const int64_t pixel = i / filters.count;
    const int8_t* corner = x.data() + (pixel / (side - 2) * side + pixel % (side - 2)) * channels;
    int32_t expected = 0;
    for (int64_t k = 0; k < channels * 9; ++k) {
      expected += (corner[(k % 9 / 3 * side + k % 3) * channels + k / 9] + 7) *
                  (filters.data[filter * channels * 9 + k] - *filters.zero_points.data);
    }
    ASSERT_EQ(sums[i], expected) << "F(" << winograd.tile << "), at " << i;
  }
}

TEST_P(IntegerKernelTest, IntegerWinogradIsExactUpToItsBounds) {
  const auto& [small, large] = GetParam().kernels->quantized->gemm->winograd;
  const uint8_t zero_point = 28;
  const auto filters_of = [&](const Tensor& weights) {
    return kernels::IntegerFilters{weights.values<uint8_t>().data(),
                                   weights.shape()[0],
                                   weights.shape()[1],
                                   false,
                                   {&zero_point}};
  };
  for (int64_t count = 1; count <= 5 * lanes(); count += lanes() - 1) {
    const Tensor weights = bytes(random, kUint8, {count, random.integer(1, 3 * lanes()), 9}, true);
    const Tensor image =
        bytes(random, kInt8, {count == 1 ? 14 : 6, count == 1 ? 14 : 6, weights.shape()[1]}, true);
    ASSERT_TRUE(large.is_exact(filters_of(weights)));
    expect_winograd_sums(small, image, filters_of(weights));
    expect_winograd_sums(large, image, filters_of(weights));
  }

  // With 128 channels the largest sum is just below 2^25.
  const auto filled = [](ElementType type, const Shape& shape, float value) {
    return convert(floats(shape, std::vector(element_count(shape), value)), type);
  };
  const Tensor largest = filled(kUint8, {1, 128, 9}, 255);
  ASSERT_TRUE(large.is_exact(filters_of(largest)));
  expect_winograd_sums(large, filled(kInt8, {6, 6, 128}, -128), filters_of(largest));
  EXPECT_FALSE(large.is_exact(filters_of(filled(kUint8, {1, 129, 9}, 255))));
  EXPECT_TRUE(small.is_exact(filters_of(filled(kUint8, {1, 129, 9}, 255))));
  const uint8_t lower = zero_point - 1;
  EXPECT_FALSE(large.is_exact({largest.values<uint8_t>().data(), 1, 1, false, {&lower}}));
}

}  // namespace
}  // namespace pellucid::test
