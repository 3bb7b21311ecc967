// Reductions, softmax and normalisation.

#include <cmath>
#include <limits>

#include "core/tensor/shape.h"
#include "cpu/kernel_test.h"

namespace pellucid::test {
namespace {

const std::vector<std::string> kReductions{"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};

TEST_P(KernelTest, ReductionsOfEveryLengthPassNan) {
  for (int64_t length = 2; length <= 6 * lanes(); ++length) {
    for (const int64_t axis : {0, 1}) {
      Trial trial(random);
      Tensor x = random.tensor({11, length});
      x.values<float>()[random.integer(0, x.size() - 1)] = NAN;
      check(trial,
            trial.graph.add(kReductions[random.integer(0, 3)],
                            {trial.input(x), trial.graph.constant(integers({axis}))}),
            axis == 0 ? "reduce_columns" : "reduce_rows");
    }
  }
}

TEST_P(KernelTest, ReductionsOverAnyAxesAndLayout) {
  for (int i = 0; i < 120; ++i) {
    Shape shape(random.integer(1, 4));
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      shape[axis] = random.integer(1, i % 10 == 0 ? 22 : 6);
      if (random.coin()) axes.push_back(axis);
    }
    SCOPED_TRACE(to_string(shape) + to_string(axes));
    Trial trial(random);
    const auto x = trial.graph.add("Abs", {trial.shuffled_input(shape)});
    check(trial,
          trial.graph.add(kReductions[i % 4], {x, trial.graph.constant(integers(axes))},
                          {{"keepdims", random.integer(0, 1)}}),
          "reduce_rows|reduce_columns");
  }
}

TEST_P(KernelTest, GlobalPooling) {
  for (int i = 0; i < 12; ++i) {
    Trial trial(random);
    check(trial,
          trial.graph.add(i % 2 == 0 ? "GlobalAveragePool" : "GlobalMaxPool",
                          {trial.shuffled_input({2, 70, 23, 19})}),
          "reduce_rows|reduce_columns");
  }
}

TEST_P(KernelTest, LongSumsStayAccurate) {
  for (const Shape& shape : {Shape{1'000'000, 1}, Shape{500'000, 2}}) {
    Trial trial(random);
    const auto x = trial.input(floats(shape, std::vector<float>(1'000'000, 0.1F)));
    check(trial, trial.graph.add("ReduceMean", {x, trial.graph.constant(integers({0}))}),
          "reduce_rows|reduce_columns", 3e-5);
  }
}

TEST_P(KernelTest, SoftmaxOfEveryLengthAndAxis) {
  for (int64_t length = 1; length <= 6 * lanes() + 20; ++length) {
    Trial trial(random, length % 5 == 0 ? 11 : 21);
    const auto x = trial.graph.add(
        "Mul", {trial.shuffled_input({3, length, 4}), trial.graph.constant(floats({}, {30}))});
    check(trial,
          trial.graph.add(random.coin() ? "Softmax" : "LogSoftmax", {x},
                          {{"axis", length <= 6 * lanes() ? 1 : random.integer(-3, 2)}}),
          "softmax");
  }
}

TEST_P(KernelTest, SoftmaxOfMasksAndNan) {
  for (const char* op_type : {"Softmax", "LogSoftmax"}) {
    Trial trial(random);
    const Tensor x = floats({5, 3}, {1, -kInfinity, 2, NAN, 0, 1, 0, 1, NAN, -kInfinity, -kInfinity,
                                     -kInfinity, 1e4F, 1e4F + 1, 9990});
    check(trial, trial.graph.add(op_type, {trial.input(x)}), "softmax");
  }
}

TEST_P(KernelTest, NormalizationOfEveryLength) {
  for (int64_t length = 1; length <= 6 * lanes(); ++length) {
    const bool centers = length % 3 != 0;
    const int64_t axis = random.integer(1, 2);
    const Shape row = axis == 1 ? Shape{3, length} : Shape{length};
    Trial trial(random, 23);
    const Shape shape{length == 17 ? 900 : 2, 3, length};
    // Long rows in another layout are left to the kernel of the next two tests.
    const bool dense = centers && element_count(row) >= 64;
    std::vector<std::string> inputs{dense ? trial.input(shape) : trial.shuffled_input(shape),
                                    trial.constant(row)};
    if (centers && random.coin()) inputs.push_back(trial.input(row));
    check(trial,
          trial.graph.add(centers ? "LayerNormalization" : "RMSNormalization", inputs,
                          {{"axis", axis}}),
          "normalize");
  }
}

TEST_P(KernelTest, NormalizationOfChannelsAndGroupsInAnyLayout) {
  for (int64_t i = 0; i < 6 * lanes(); ++i) {
    const int64_t groups = random.integer(1, 3);
    const int64_t channels = groups * (1 + i);
    Trial trial(random);
    const std::vector<std::string> inputs{
        trial.shuffled_input({2, channels, i == 9 ? 700 : random.integer(2, 9), 3}),
        trial.constant({channels}), trial.input({channels})};
    check(trial,
          i % 2 == 0 ? trial.graph.add("InstanceNormalization", inputs)
                     : trial.graph.add("GroupNormalization", inputs, {{"num_groups", groups}}),
          "standardize");
  }
}

TEST_P(KernelTest, LayerNormalizationAcrossTheLayoutSurvivesALargeMean) {
  Trial trial(random);
  const std::string x =
      trial.graph.add("Transpose", {trial.input(random.tensor({300, 37}, 1e5F, 1e5F + 2))});
  check(trial,
        trial.graph.add("LayerNormalization", {x, trial.constant({300}), trial.input({37, 1})}),
        "standardize");
}

TEST_P(KernelTest, LayerNormalizationSurvivesALargeMean) {
  Trial trial(random);
  check(trial,
        trial.graph.add("LayerNormalization", {trial.input(random.tensor({4, 300}, 1e5F, 1e5F + 2)),
                                               trial.constant({300})}),
        "normalize");
}

}  // namespace
}  // namespace pellucid::test
