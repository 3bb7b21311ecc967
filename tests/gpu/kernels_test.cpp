// The device's kernels and their lowerings, on the host, against the reference kernels.

#include <algorithm>
#include <array>
#include <limits>

#include "core/numeric/convert.h"
#include "gpu/device/work.h"
#include "gpu/device_check.h"
#include "ops/schema/registry.h"

namespace pellucid::test {
namespace {

using Integers = std::vector<int64_t>;
using GpuKernels = DeviceCheck;

constexpr int kTrials = 40;

TEST(Divisor, AgreesWithDivisionOverItsWholeRange) {
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t near_power = (int64_t{1} << trial % 32) + trial / 32 % 3 - 1;
    const int64_t divisor = std::clamp(trial < 96 ? near_power : random.integer(1, near_power + 1),
                                       int64_t{1}, gpu::kMostElements);
    const int64_t multiple = gpu::kMostElements / divisor * divisor;
    for (const int64_t dividend : {int64_t{0}, divisor - 1, divisor, multiple - 1, multiple,
                                   gpu::kMostElements, random.integer(0, gpu::kMostElements)}) {
      auto quotient = static_cast<uint32_t>(dividend);
      ASSERT_EQ(gpu::Divisor(divisor).split(quotient), dividend % divisor);
      ASSERT_EQ(quotient, dividend / divisor);
    }
  }
}

TEST_F(GpuKernels, CopiesBetweenAnyLayouts) {
  for (int trial = 0; trial < kTrials; ++trial) expect_on_device(strided(random_shape(0, 5, 4)), 0);
}

TEST_F(GpuKernels, CopiesMoreAxesThanOneLaunchHas) {
  const std::string split =
      graph_.add("Reshape", {graph_.add("Neg", {fed(Shape{3072})}),
                             graph_.constant(integers({2, 2, 3, 2, 2, 2, 2, 2, 2, 2, 2}))});
  expect_on_device(graph_.add("Transpose", {split}), 0);
}

TEST_F(GpuKernels, ConcatenatesAndGathersElementsOfEveryWidth) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto type = std::array{ElementType::kInt8, ElementType::kFloat16, ElementType::kFloat32,
                                 ElementType::kInt64}[trial % 4];
    Shape shape = random_shape(1, 4, 4);
    const int64_t axis = random_.integer(0, std::ssize(shape) - 1);
    std::vector<std::string> parts;
    for (const int64_t size : {2, trial % 3, 3}) {
      shape[axis] = size;
      parts.push_back(fed(convert(random_.tensor(shape, -99, 99), type)));
    }
    const std::string table = graph_.add("Concat", parts, {{"axis", axis}});
    const Tensor indices = convert(random_.tensor(random_shape(0, 2, 3), -5, 4.5),
                                   trial % 2 == 0 ? ElementType::kInt32 : ElementType::kInt64);
    expect_on_device(graph_.add("Gather", {table, fed(indices)}, {{"axis", axis}}), 0);
  }
}

TEST_F(GpuKernels, BroadcastsChainsOverStridedValues) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Shape shape = random_shape(0, 5, 4);
    std::string value = strided(shape);
    // Some have more inputs than one launch takes.
    for (int64_t links = random_.integer(1, 10); links > 0; --links) {
      Shape other(shape.begin() + random_.integer(0, std::ssize(shape)), shape.end());
      for (int64_t& size : other) size = random_.coin() ? size : 1;
      const char* op =
          std::array{"Add", "Sub", "Mul", "Max", "Min", "PRelu"}[random_.integer(0, 5)];
      value = graph_.add(op, {value, random_.coin() ? strided(other) : constant(other)});
      if (random_.coin()) value = graph_.add("Tanh", {value});
    }
    expect_on_device(value);
  }
}

TEST_F(GpuKernels, FunctionsAgreeOverTheirRangeAndAtItsEnds) {
  using Limits = std::numeric_limits<float>;
  for (const char* op : {"Abs",       "Atan",    "Celu",        "Selu",      "ThresholdedRelu",
                         "Ceil",      "Cos",     "Elu",         "Erf",       "Exp",
                         "Floor",     "Gelu",    "HardSigmoid", "HardSwish", "IsNaN",
                         "LeakyRelu", "Log",     "Mish",        "Neg",       "Reciprocal",
                         "Relu",      "Sigmoid", "Sin",         "Softplus",  "Sqrt",
                         "Tanh"}) {
    SCOPED_TRACE(op);
    expect_on_device(graph_.add(op, {fed(random_.tensor({99}, -6, 6))}), 1e-6);
    expect_on_device(
        graph_.add(op, {fed(floats({5}, {0, -80, 80, Limits::infinity(), Limits::quiet_NaN()}))}),
        1e-6);
  }
}

TEST_F(GpuKernels, EveryOperatorThatJoinsAChainHasAKernel) {
  for (const Operator& op : all_operators()) {
    if (!overlap(op.traits, Trait::kFusibleElementwise)) continue;
    SCOPED_TRACE(op.name);
    graph_ = GraphBuilder(24);
    std::vector<std::string> inputs{fed(random_.tensor({5, 7}, 0.5F, 4))};
    if (op.inputs.least == 2 || op.inputs.most == Arity::kAny) {
      inputs.push_back(graph_.constant(floats({}, {2})));
    }
    expect_on_device(graph_.add(std::string(op.name), inputs));
  }
}

TEST_F(GpuKernels, ComputesMasks) {
  for (const char* comparison : {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) {
    for (const char* logic : {"And", "Or", "Xor"}) {
      const auto whole = [&] { return graph_.add("Floor", {fed(random_.tensor({6, 7}, -1, 2))}); };
      const Tensor flags = integers({0, 1, 0, int64_t{1} << 32, -1, 0, 7});
      const std::string given = graph_.add("Cast", {fed(flags)}, {{"to", int64_t{9}}});
      const std::string mask = graph_.add(
          logic, {graph_.add(comparison, {whole(), whole()}), graph_.add("Not", {given})});
      expect_on_device(graph_.add("Where", {mask, fed(Shape{6, 1}), constant({})}), 0);
    }
  }
}

TEST_F(GpuKernels, ReducesAnyAxes) {
  for (int trial = 0; trial < 2 * kTrials; ++trial) {
    const Shape shape = random_shape(1, 4, 6);
    Integers axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (random_.coin()) axes.push_back(axis);
    }
    const char* op = std::array{"ReduceL1",  "ReduceL2",  "ReduceMax",      "ReduceMean",
                                "ReduceMin", "ReduceSum", "ReduceSumSquare"}[trial % 7];
    const Attributes attributes{{"keepdims", random_.integer(0, 1)},
                                {"noop_with_empty_axes", random_.integer(0, 1)}};
    expect_on_device(graph_.add(op, {strided(shape), graph_.constant(integers(axes))}, attributes));
  }
}

TEST_F(GpuKernels, RowsOfEveryLengthOfTeam) {
  for (const int64_t length : {1, 8, 9, 33, 513, 1025}) {
    for (const int64_t inner : {1, 3}) {
      const Shape shape{2, length, inner};
      for (const char* op : {"Softmax", "LogSoftmax"}) {
        expect_on_device(
            graph_.add(op, {fed(random_.tensor(shape, 90, 110))}, {{"axis", int64_t{1}}}));
      }
      expect_on_device(graph_.add("ReduceMax", {strided(shape), graph_.constant(integers({1}))}),
                       0);
      const Shape row{length, inner};
      expect_on_device(
          graph_.add("LayerNormalization",
                     {fed(random_.tensor(shape, 999, 1001)), constant(row), strided(row)},
                     {{"axis", int64_t{1}}}));
      expect_on_device(graph_.add("InstanceNormalization", {strided({2, inner, length}),
                                                            constant({inner}), strided({inner})}));
    }
  }
}

TEST_F(GpuKernels, ALongSumDoesNotDrift) {
  const Tensor image = Tensor::of({2'000'000}, std::vector<float>(2'000'000, 0.7F));
  expect_on_device(graph_.add("ReduceMean", {fed(image)}));
}

class GpuWindows : public DeviceCheck {
 protected:
  /// Extends `shape` by one or two axes, and returns the attributes of a window that fits them.
  Attributes random_window(Shape& shape, Shape& kernel, bool pads_within_kernel) {
    const int64_t rank = random_.integer(1, 2);
    Integers strides;
    Integers dilations;
    Integers pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      kernel.push_back(random_.integer(1, 3));
      strides.push_back(random_.integer(1, 3));
      dilations.push_back(random_.integer(1, 2));
      for (const int64_t end : {axis, axis + rank})
        pads[end] = random_.integer(0, pads_within_kernel ? kernel.back() - 1 : 3);
      shape.push_back(random_.integer(5, 9));
    }
    return {{"kernel_shape", Integers(kernel.end() - rank, kernel.end())},
            {"strides", strides},
            {"dilations", dilations},
            {"pads", pads}};
  }
};

TEST_F(GpuWindows, Pools) {
  for (int trial = 0; trial < 2 * kTrials; ++trial) {
    Shape shape = random_shape(2, 2, 3);
    Shape kernel;
    Attributes attributes = random_window(shape, kernel, true);
    attributes.set("ceil_mode", random_.integer(0, 1));
    if (trial % 2 == 1) attributes.set("count_include_pad", random_.integer(0, 1));
    graph_ = GraphBuilder(22);
    expect_on_device(
        graph_.add(trial % 2 == 0 ? "MaxPool" : "AveragePool", {strided(shape)}, attributes));
  }
}

TEST_F(GpuWindows, ConvolvesWithEveryEpilogue) {
  for (int trial = 0; trial < 2 * kTrials; ++trial) {
    const int64_t groups = random_.integer(1, 3);
    Shape filters{groups * random_.integer(1, 2), random_.integer(1, 3)};
    Shape shape{random_.integer(1, 2), groups * filters[1]};
    Attributes attributes = random_window(shape, filters, false);
    attributes.set("group", groups);
    std::vector inputs{strided(shape), random_.coin() ? constant(filters) : strided(filters)};
    if (trial % 4 != 0)
      inputs.push_back(random_.coin() ? constant({filters[0]}) : strided({filters[0]}));
    std::string value = graph_.add("Conv", inputs, attributes);
    if (random_.coin()) value = graph_.add("Add", {strided(expected({value})[0].shape()), value});
    if (trial % 3 != 0) value = graph_.add(random_.coin() ? "Relu" : "Sigmoid", {value});
    expect_on_device(value);
  }
}

TEST_F(GpuKernels, MultipliesStacksOfAnyLayout) {
  for (int trial = 0; trial < 3 * kTrials; ++trial) {
    const Shape batch = random_shape(2, 2, 3);
    const int64_t depth = random_.integer(1, 5);
    const auto factor = [&](const Shape& matrix) {
      if (random_.integer(0, 7) == 0) return strided({depth});
      Shape shape(batch.begin() + random_.integer(0, 2), batch.end());
      for (int64_t& size : shape) size = random_.integer(0, 3) == 0 ? 1 : size;
      shape.insert(shape.end(), matrix.begin(), matrix.end());
      return random_.integer(0, 3) == 0 ? fed(shape) : strided(shape);
    };
    std::string value = graph_.add(
        "MatMul", {factor({random_.integer(1, 4), depth}), factor({depth, random_.integer(1, 4)})});
    const Shape shape = expected({value})[0].shape();
    for (int64_t terms = random_.integer(0, 2); terms > 0; --terms) {
      value = graph_.add(
          "Add",
          {value, strided({shape.begin() + random_.integer(0, std::ssize(shape)), shape.end()})});
    }
    if (trial % 4 == 1) value = graph_.add("Relu", {value});
    if (trial % 4 >= 2)
      value = graph_.add("Gelu", {value}, {{"approximate", trial % 4 == 2 ? "tanh" : "none"}});
    expect_on_device(value);
  }
}

TEST_F(GpuKernels, MultipliesMoreMatricesThanOneCallTakes) {
  const std::string product =
      graph_.add("MatMul", {fed(Shape{66'000, 1, 3}), fed(Shape{66'000, 3, 1})});
  expect_on_device(graph_.add("Add", {product, fed(Shape{66'000, 1, 1})}));
}

TEST_F(GpuKernels, GemmScalesTransposesAndBroadcasts) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const int64_t turns_a = random_.integer(0, 1);
    const int64_t turns_b = random_.integer(0, 1);
    const Shape addend = std::array<Shape, 4>{{{}, {4}, {2, 1}, {2, 4}}}[trial % 4];
    const Attributes attributes{{"transA", turns_a},
                                {"transB", turns_b},
                                {"alpha", random_.coin() ? 1 : 0.5F},
                                {"beta", std::array{1.0F, 0.0F, -2.0F}[trial % 3]}};
    const std::string product =
        graph_.add("Gemm",
                   {strided(turns_a != 0 ? Shape{3, 2} : Shape{2, 3}),
                    strided(turns_b != 0 ? Shape{4, 3} : Shape{3, 4}), strided(addend)},
                   attributes);
    expect_on_device(random_.coin() ? graph_.add("Add", {product, strided({2, 4})}) : product);
  }
}

}  // namespace
}  // namespace pellucid::test
