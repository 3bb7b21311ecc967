// The kernels from int8 to int8. With scales that are powers of two the plain formula is exact, and
// meets ties all the time. With other scales, each kernel must give the bits of its own formula.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/reference_evaluator.h"

namespace pellucid::test {
namespace {

using enum ElementType;

/// A graph of quantized operators, which the optimizer fuses.
class QuantizedTrial : public Trial {
 public:
  explicit QuantizedTrial(Random& random, int opset = 21) : Trial(random, opset), random_(random) {
    optimizes = true;
  }

  ElementType any_type() { return random_.coin() ? kInt8 : kUint8; }
  float power_of_two(int least, int most) {
    return std::ldexp(1.0F, static_cast<int>(random_.integer(least, most)));
  }
  Tensor bytes(ElementType type, const Shape& shape) {
    const auto [least, most] = *quantized_range(type);
    std::vector<int64_t> values(element_count(shape));
    for (int64_t& value : values) value = random_.integer(least, most);
    return convert(Tensor::of(shape, values), type);
  }
  std::string number(float value) { return graph.constant(floats({}, {value})); }

  /// A dequantized input. Its axes lie in memory in any order.
  std::string real(const Shape& shape, float scale) {
    std::vector<int64_t> permutation(shape.size());
    for (int64_t i = 0; i < std::ssize(shape); ++i) {
      permutation[i] = i;
      std::swap(permutation[i], permutation[random_.integer(0, i)]);
    }
    Shape stored = shape;
    for (size_t i = 0; i < shape.size(); ++i) stored[permutation[i]] = shape[i];
    const ElementType type = any_type();
    std::string x = input(bytes(type, stored));
    if (shape.size() > 1) x = graph.add("Transpose", {x}, {{"perm", permutation}});
    return graph.add("DequantizeLinear", {x, number(scale), graph.constant(bytes(type, {}))});
  }
  std::string quantized(const std::string& x, float scale) {
    return graph.add("QuantizeLinear", {x, number(scale), graph.constant(bytes(any_type(), {}))});
  }

 private:
  Random& random_;
};

TEST_P(KernelTest, LooksUpEveryByteAtEveryLength) {
  for (int64_t length = 1; length <= 9 * lanes(); length += length < 8 ? 1 : 7) {
    QuantizedTrial trial(random);
    const std::string x = trial.real({length == 1 ? 70'000 : length, 3}, 0.037F);
    std::string y = trial.graph.add("Mul", {x, trial.graph.add("Sigmoid", {x})});
    if (random.coin()) y = trial.graph.add("Sin", {y});
    check(trial, trial.quantized(y, 0.011F), "table", 0);
  }
}

TEST_P(KernelTest, AddsAndMultipliesBytesOfAnyLayoutAndBroadcast) {
  for (int i = 0; i < 90; ++i) {
    const Shape shape{random.integer(1, 2), random.integer(1, 70),
                      i < 3 ? 999 : random.integer(1, 9)};
    Shape other = shape;
    for (int64_t& size : other) size = i % 2 == 0 && random.coin() ? 1 : size;
    SCOPED_TRACE(to_string(shape) + to_string(other));
    QuantizedTrial trial(random);
    std::vector operands{trial.real(shape, trial.power_of_two(-5, -3)),
                         trial.real(other, trial.power_of_two(-5, -3))};
    if (random.coin()) std::swap(operands[0], operands[1]);
    std::string y = trial.graph.add(i % 3 == 0 ? "Add" : i % 3 == 1 ? "Sub" : "Mul", operands);
    if (i % 5 == 0) y = trial.graph.add("Relu", {y});
    if (i % 5 == 1) y = trial.graph.add("Clip", {y, trial.number(-1.3F), trial.number(6)});
    check(trial, trial.quantized(y, trial.power_of_two(-4, -1)),
          i % 3 == 2 ? "multiply_integer" : "add_integer", 0);
  }
}

TEST_P(KernelTest, ASumOfBytesRoundsEachTermOnEveryInstructionSet) {
  // With these, a product that is fused with the sum moves many results that are all but ties.
  constexpr float kFirst = 0.3F;
  constexpr float kSecond = 0.1F;
  Tensor a(kUint8, {256, 1});
  std::iota(a.values<uint8_t>().begin(), a.values<uint8_t>().end(), 0);
  const auto sum = [&](bool fuses) {
    Trial trial(random);
    trial.optimizes = fuses;
    GraphBuilder& graph = trial.graph;
    const auto real = [&](const Tensor& x, float scale) {
      return graph.add("DequantizeLinear", {trial.input(x), graph.constant(floats({}, {scale})),
                                            graph.constant(Tensor::of<uint8_t>({}, {100}))});
    };
    const std::string y = graph.add("Add", {real(a, kFirst), real(a.reshaped({256}), kSecond)});
    const std::string q = graph.add("QuantizeLinear", {y, graph.constant(floats({}, {1}))});
    return fuses ? run(trial, q) : evaluate_graph(trial.build(q), trial.feeds).front();
  };
  EXPECT_TRUE(is_close(sum(true), sum(false), 0));
}

TEST_P(KernelTest, PoolsBytes) {
  for (int i = 0; i < 80; ++i) {
    const Shape shape{random.integer(1, 2), random.integer(1, 6 * lanes()), 7,
                      random.integer(7, 12)};
    const int64_t pad = random.integer(0, 1);
    Attributes window{{"kernel_shape", Shape{random.integer(2, 3), random.integer(2, 4)}},
                      {"strides", Shape{random.integer(1, 3), random.integer(1, 3)}},
                      {"pads", Shape{pad, 1, 0, pad}},
                      {"ceil_mode", int64_t{random.coin()}}};
    SCOPED_TRACE(to_string(shape));
    // Opset 11 has no MaxPool of int8.
    QuantizedTrial trial(random, i % 8 == 0 ? 11 : 21);
    const std::string x = trial.real(shape, 0.125F);
    if (i % 2 == 0) {
      window.set("dilations", Shape{1, random.integer(1, 2)});
    } else {
      window.set("count_include_pad", int64_t{random.coin()});
    }
    const std::string y = trial.graph.add(i % 2 == 0 ? "MaxPool" : "AveragePool", {x}, window);
    check(trial, trial.quantized(y, trial.power_of_two(-4, -2)), "pool_integer|table", 0);
  }
}

TEST_P(KernelTest, ReducesWholeAxesOfBytes) {
  for (int i = 0; i < 40; ++i) {
    const bool is_global = i % 4 < 2;
    const Shape shape{2, random.integer(1, 6 * lanes()), random.integer(1, 4),
                      is_global ? random.integer(1, 6) : random.integer(lanes(), 5 * lanes())};
    SCOPED_TRACE(to_string(shape));
    QuantizedTrial trial(random, 17);
    const std::string x = trial.real(shape, 0.125F);
    const Attributes axes{{"axes", random.coin() ? Shape{1, 2} : Shape{2, 3}},
                          {"keepdims", int64_t{random.coin()}}};
    const std::string y =
        is_global ? trial.graph.add(i % 2 == 0 ? "GlobalMaxPool" : "GlobalAveragePool", {x})
                  : trial.graph.add(i % 2 == 0 ? "ReduceMax" : "ReduceMean", {x}, axes);
    check(trial, trial.quantized(y, trial.power_of_two(-4, -2)), "pool_integer", 0);
  }
}

TEST_P(KernelTest, JoinsBytesOfSeveralScales) {
  for (int i = 0; i < 30; ++i) {
    const int64_t axis = random.integer(0, 2);
    Shape shape{random.integer(1, 5), random.integer(1, 80), random.integer(1, 40)};
    QuantizedTrial trial(random);
    std::vector<std::string> parts;
    for (const float scale : {0.02F, 0.05F, 0.031F}) {
      shape[axis] = random.integer(1, 40);
      parts.push_back(trial.real(shape, scale));
    }
    const std::string y = trial.graph.add("Concat", parts, {{"axis", axis}});
    check(trial, trial.quantized(y, 0.04F), "concat_integer", 0);
  }
}

TEST_P(KernelTest, ResizesAndPadsBytes) {
  for (int i = 0; i < 40; ++i) {
    const Shape shape{1, random.integer(1, 70), random.integer(2, 5), random.integer(2, 5)};
    Trial trial(random);
    QuantizedTrial source(random);
    const ElementType type = source.any_type();
    std::string x = trial.input(source.bytes(type, shape));
    // Pooling leaves the channels last.
    if (random.coin()) x = trial.graph.add("MaxPool", {x}, {{"kernel_shape", Shape{1, 1}}});
    if (i % 2 == 0) {
      const Tensor scales = floats({4}, {1, 1, i % 4 == 0 ? 2 : 1.0F, i % 3 == 0 ? 0.5F : 2.5F});
      check(trial, trial.graph.add("Resize", {x, "", trial.graph.constant(scales)}), "resize", 0);
    } else {
      const Tensor amounts = Tensor::of<int64_t>({8}, {0, 0, 1, 0, 0, i % 3, 0, 2});
      check(trial,
            trial.graph.add("Pad", {x, trial.graph.constant(amounts),
                                    trial.graph.constant(source.bytes(type, {}))}),
            "copy", 0);
    }
  }
}

TEST_P(KernelTest, TransposesBytes) {
  for (const int64_t rows : {2, 3, 16, 17, 100}) {
    for (const int64_t columns : {3, 15, 16, 47, 700}) {
      QuantizedTrial trial(random);
      const Tensor x = trial.bytes(kUint8, {2, rows, columns});
      const std::string y =
          trial.graph.add("Transpose", {trial.input(x)}, {{"perm", Shape{0, 2, 1}}});
      EXPECT_TRUE(is_close(run(trial, y), evaluate_graph(trial.build(y), trial.feeds).front(), 0));
    }
  }
}

/// Between DequantizeLinears, with weights of either type, and with or without zero points.
std::string depthwise_conv(QuantizedTrial& trial, Random& random, const Shape& shape,
                           const Shape& size, Attributes window) {
  GraphBuilder& graph = trial.graph;
  const int64_t channels = shape[1];
  const ElementType type = trial.any_type();
  Shape filters = size;
  filters.insert(filters.begin(), {channels, 1});
  std::vector<float> scales(channels);
  for (float& scale : scales) scale = trial.power_of_two(-8, -7);
  std::vector weights{graph.constant(trial.bytes(type, filters)),
                      graph.constant(floats({channels}, scales))};
  if (random.coin()) weights.push_back(graph.constant(trial.bytes(type, {channels})));
  std::vector inputs{trial.real(shape, 0.125F),
                     graph.add("DequantizeLinear", weights, {{"axis", int64_t{0}}})};
  // With the product of the scales, a bias starts the sums.
  for (float& scale : scales) scale *= random.coin() || channels % 2 == 0 ? 0.125F : 1;
  if (channels % 5 != 0) {
    inputs.push_back(
        graph.add("DequantizeLinear",
                  {graph.constant(convert(random.tensor({channels}, -999, 999), kInt32)),
                   graph.constant(floats({channels}, scales))},
                  {{"axis", int64_t{0}}}));
  }
  window.set("group", channels);
  return graph.add("Conv", inputs, window);
}

TEST_P(IntegerKernelTest, DepthwiseConvolutionOfBytesIsExactForAnyWindow) {
  for (int i = 0; i < 70; ++i) {
    const Shape shape{random.integer(1, 2), random.integer(1, i % 2 == 0 ? 20 : 6 * lanes()),
                      random.integer(9, 11), random.integer(13, 22)};
    const Shape size{random.integer(1, 5), random.integer(1, 7)};
    const int64_t pad = random.integer(0, 4);
    SCOPED_TRACE(to_string(shape) + to_string(size));
    QuantizedTrial trial(random);
    const std::string y =
        depthwise_conv(trial, random, shape, size,
                       {{"pads", Shape{pad, random.integer(0, 3), 1, pad}},
                        {"dilations", Shape{random.integer(1, 2), random.integer(1, 2)}},
                        {"strides", Shape{random.integer(1, 3), random.integer(1, 4)}}});
    check(trial, i % 3 == 0 ? y : trial.quantized(y, 0.5F), "conv_integer_depthwise", 0);
  }
}

TEST_P(IntegerKernelTest, DepthwiseConvolutionOfBytesTakesLargeImagesAndSequences) {
  for (const Shape& shape : {Shape{1, 32, 70, 90}, Shape{3, 24, 500}}) {
    QuantizedTrial trial(random);
    const std::string y = depthwise_conv(trial, random, shape, Shape(shape.size() - 2, 3), {});
    check(trial, trial.quantized(y, 0.25F), "conv_integer_depthwise", 0);
  }
}

TEST_P(IntegerKernelTest, DepthwiseConvolutionOfBytesHasEveryEpilogue) {
  for (int i = 0; i < 30; ++i) {
    const Shape shape{1, random.integer(2, 5 * lanes()), 5, 6};
    QuantizedTrial trial(random);
    GraphBuilder& graph = trial.graph;
    const auto whole = [&](const Shape& size) {
      return convert(convert(random.tensor(size, -3, 3), kInt8), kFloat32);
    };
    std::string y = depthwise_conv(trial, random, shape, {3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
    if (i % 3 == 0) y = graph.add("Add", {y, trial.input(whole(shape))});
    if (i % 5 == 0) y = graph.add("Clip", {y, trial.number(-7.3F), trial.number(6)});
    if (i % 5 == 1) y = graph.add("LeakyRelu", {y}, {{"alpha", 0.25F}});
    if (i % 5 == 2) y = graph.add("PRelu", {y, graph.constant(whole({shape[1], 1, 1}))});
    if (i % 2 == 0) {
      const std::string scale = trial.number(0.25F);
      y = graph.add("QuantizeLinear", {y, scale});
      if (i % 4 == 0) {
        y = trial.quantized(graph.add("Sqrt", {graph.add("DequantizeLinear", {y, scale})}), 0.1F);
      }
    }
    check(trial, y, "conv_integer_depthwise", 0);
  }
}

TEST_P(IntegerKernelTest, DepthwiseConvolutionRoundsItsProductBeforeItsBias) {
  QuantizedTrial source(random);
  const Tensor x = source.bytes(kUint8, {1, 8, 40, 40});
  const Tensor w = convert(random.tensor({8, 1, 2, 2}, -2, 2), kInt8);
  const Tensor bias = floats({8}, {0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F});
  const Attributes window{{"group", int64_t{8}}};
  QuantizedTrial fused(random);
  const auto real = [&](const std::string& name, float scale) {
    return fused.graph.add("DequantizeLinear", {name, fused.number(scale)});
  };
  const std::string y = fused.graph.add(
      "Conv",
      {real(fused.input(x), 1), real(fused.graph.constant(w), 0.1F), fused.graph.constant(bias)},
      window);

  Trial plain(random);
  GraphBuilder& graph = plain.graph;
  std::string z = graph.add("ConvInteger", {plain.input(x), graph.constant(w)}, window);
  z = graph.add("Mul",
                {graph.add("Cast", {z}, {{"to", int64_t{1}}}), graph.constant(floats({}, {0.1F}))});
  z = graph.add("Add", {z, graph.constant(bias.reshaped({8, 1, 1}))});
  EXPECT_TRUE(is_close(run(fused, y), evaluate_graph(plain.build(z), plain.feeds).front(), 0));
}

}  // namespace
}  // namespace pellucid::test
