// The operators of classical machine learning.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cpu/kernel_test.h"

namespace pellucid::test {
namespace {

std::vector<float> float_list(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

std::vector<int64_t> labels_for(int64_t classes) {
  std::vector<int64_t> labels(classes);
  std::iota(labels.begin(), labels.end(), 10);
  return labels;
}

/// Samples of which a few are zeros, or hold NaN or an infinity.
Tensor rough_samples(Random& random, int64_t rows, int64_t features) {
  Tensor x = random.tensor({rows, features});
  if (rows < 5) return x;
  const auto row = [&] { return &x.values<float>()[random.integer(0, rows - 1) * features]; };
  std::fill_n(row(), features, 0.0F);
  for (const float odd : {NAN, kInfinity, -kInfinity}) row()[random.integer(0, features - 1)] = odd;
  return x;
}

TEST_P(KernelTest, ScalerImputerAndBinarizerGiveTheReferencesBits) {
  for (const Shape& shape : {Shape{1, 1}, {900, 1}, {1, 20}, {1000, 21}, {3, 2100}}) {
    for (const int64_t length : {int64_t{1}, shape[1]}) {
      Trial trial(random);
      const std::string x = trial.input(rough_samples(random, shape[0], shape[1]));
      const auto list = [&] { return float_list(random.tensor({length})); };
      const auto check_exactly = [&](const std::string& op_type, Attributes attributes) {
        check(trial, trial.graph.add("ai.onnx.ml." + op_type, {x}, std::move(attributes)),
              "elementwise", 0);
      };
      check_exactly("Scaler", {{"offset", list()}, {"scale", list()}});
      check_exactly("Scaler", {{"scale", list()}});
      check_exactly("Binarizer", {{"threshold", 0.0F}});
      check_exactly("Imputer", {{"imputed_value_floats", list()}});
      check_exactly("Imputer", {{"imputed_value_floats", list()}, {"replaced_value_float", NAN}});
    }
  }
}

TEST_P(KernelTest, NormalizerTakesRowsOfAnyMagnitude) {
  for (const char* norm : {"MAX", "L1", "L2"}) {
    for (const int64_t features : {1, 4, 37}) {
      Trial trial(random);
      Tensor x = rough_samples(random, 600, features);
      for (int64_t i = 0; i < features; ++i) {
        x.values<float>()[i] *= 3e38F;
        x.values<float>()[features + i] *= 1e-30F;
      }
      check(trial, trial.graph.add("ai.onnx.ml.Normalizer", {trial.input(x)}, {{"norm", norm}}),
            "normalize", 1e-6);
    }
  }
}

TEST_P(KernelTest, OneHotEncoderFindsWhatTheReferenceFinds) {
  const Attributes attributes{{"cats_int64s", std::vector<int64_t>{3, -2, 0, 3, 5}}};
  Tensor x = rough_samples(random, 3000, 2);
  for (float& value : x.values<float>()) value *= 7;
  for (const Tensor& input : {x, integers({5, -2, 1, INT64_MIN, INT64_MAX})}) {
    Trial trial(random);
    check(trial, trial.graph.add("ai.onnx.ml.OneHotEncoder", {trial.input(input)}, attributes),
          "one_hot", 0);
  }
}

TEST_P(KernelTest, FeatureExtractorPicksAnyColumns) {
  const std::vector<std::vector<int64_t>> choices{
      {2}, {1, 1}, {0, 3}, {4, 1}, {0, 1, 5}, {1, 2, 3, 4, 5}, {5, 0, 0, 2, 3, 1}};
  for (const Shape& shape : {Shape{1, 6}, {50, 6}, {9, 200}, {3, 4, 7}}) {
    for (const std::vector<int64_t>& indices : choices) {
      Trial trial(random);
      const std::string picked =
          trial.graph.add("ai.onnx.ml.ArrayFeatureExtractor",
                          {trial.shuffled_input(shape), trial.graph.constant(integers(indices))});
      check(trial, picked, "view|copy", 0);
      check(trial, trial.graph.add("ReduceProd", {picked, trial.graph.constant(integers({-1}))}),
            "reduce_rows", 0);
    }
  }
}

TEST_P(KernelTest, ConcatOfManyNarrowParts) {
  Trial trial(random);
  std::vector<std::string> parts{trial.input(Shape{700, 40})};
  for (int i = 0; i < 12; ++i) parts.push_back(trial.shuffled_input({700, i % 6}));
  check(trial, trial.graph.add("Concat", parts, {{"axis", 1}}), "copy", 0);
}

TEST_P(KernelTest, BroadcastOverManySmallPlanes) {
  Trial trial(random);
  check(trial, trial.graph.add("Sub", {trial.input({500, 1, 10}), trial.constant({4, 10})}),
        "elementwise", 0);
}

TEST_P(KernelTest, LinearModelsOfEverySize) {
  for (const char* transform : {"NONE", "SOFTMAX", "LOGISTIC"}) {
    for (const auto& [rows, features, scores] : std::vector<std::array<int64_t, 3>>{
             {1, 3, 1}, {1, 7, 130}, {600, 30, 1}, {530, 20, 4}, {30, 600, 19}}) {
      Trial trial(random);
      const std::string x = trial.input(rough_samples(random, rows, features));
      Attributes classifier{{"coefficients", float_list(random.tensor({scores, features}))},
                            {"post_transform", transform}};
      if (random.coin()) classifier.set("intercepts", float_list(random.tensor({scores})));
      Attributes regressor = classifier;
      regressor.set("targets", scores);
      classifier.set("classlabels_ints", labels_for(std::max<int64_t>(scores, 2)));
      const auto outputs = trial.graph.add_many("ai.onnx.ml.LinearClassifier", {x}, 2, classifier);
      check(trial, outputs[0], "linear_model", 0);
      check(trial, outputs[1], "linear_model");
      check(trial, trial.graph.add("ai.onnx.ml.LinearRegressor", {x}, regressor), "linear_model");
    }
  }
}

TEST_P(KernelTest, LinearClassifierBreaksNearTiesAsTheReferenceDoes) {
  // Both classes add the same terms, in opposite orders.
  constexpr int64_t kFeatures = 16;
  std::vector<float> weights = float_list(random.tensor({kFeatures}));
  const std::vector<float> reversed(weights.rbegin(), weights.rend());
  weights.insert(weights.end(), reversed.begin(), reversed.end());
  Tensor x = random.tensor({300, kFeatures});
  for (int64_t row = 0; row < 300; row += 2) {
    float* sample = &x.values<float>()[row * kFeatures];
    std::reverse_copy(sample, sample + kFeatures / 2, sample + kFeatures / 2);
  }
  Trial trial(random);
  const auto outputs =
      trial.graph.add_many("ai.onnx.ml.LinearClassifier", {trial.input(x)}, 2,
                           {{"coefficients", weights}, {"classlabels_ints", labels_for(2)}});
  check(trial, outputs[0], "linear_model", 0);
}

struct Machine {
  std::string kernel = "RBF";
  std::vector<float> parameters{0.3F, 0.5F, 3};
  Tensor vectors;
  /// A row for each class but one.
  Tensor weights;

  Attributes attributes(std::vector<float> rho) const {
    return {{"kernel_type", kernel},
            {"kernel_params", parameters},
            {"support_vectors", float_list(vectors)},
            {"coefficients", float_list(weights)},
            {"rho", std::move(rho)}};
  }
  std::string add_regressor(Trial& trial, const Tensor& x, bool is_one_class = false) const {
    Attributes all = attributes({0});
    all.set("n_supports", vectors.shape()[0]);
    all.set("one_class", int64_t{is_one_class});
    return trial.graph.add("ai.onnx.ml.SVMRegressor", {trial.input(x)}, all);
  }
};

TEST_P(KernelTest, SupportVectorMachinesOfEveryKernel) {
  const std::vector<std::pair<std::string, float>> kernels{
      {"LINEAR", 0}, {"RBF", 0},  {"SIGMOID", 0}, {"POLY", 1},
      {"POLY", 2},   {"POLY", 3}, {"POLY", 5}};
  for (const auto& [kernel, degree] : kernels) {
    for (const int64_t classes : {2, 4}) {
      const int64_t pairs = classes * (classes - 1) / 2;
      std::vector<int64_t> counts(classes);
      for (int64_t& count : counts) count = random.integer(1, 40);
      const int64_t vectors = std::reduce(counts.begin(), counts.end());
      const Machine machine{kernel,
                            {0.3F, 0.5F, degree},
                            random.tensor({vectors, 7}),
                            random.tensor({classes - 1, vectors})};
      const Tensor x = rough_samples(random, random.integer(0, 3) == 0 ? 1 : 110, 7);
      Attributes attributes = machine.attributes(float_list(random.tensor({pairs})));
      attributes.set("vectors_per_class", counts);
      attributes.set("classlabels_ints", labels_for(classes));
      for (const bool has_probabilities : {false, true}) {
        if (has_probabilities) {
          attributes.set("prob_a", float_list(random.tensor({pairs}, -2, -1)));
          attributes.set("prob_b", float_list(random.tensor({pairs})));
        }
        Trial trial(random);
        const auto outputs =
            trial.graph.add_many("ai.onnx.ml.SVMClassifier", {trial.input(x)}, 2, attributes);
        check(trial, outputs[0], "support_vectors", 0);
        check(trial, outputs[1], "support_vectors");
      }
      if (classes > 2) continue;
      Trial trial(random);
      check(trial, machine.add_regressor(trial, x), "support_vectors");
    }
  }
}

TEST_P(KernelTest, RadialKernelKeepsItsDigitsFarFromTheOrigin) {
  // One cluster far away, and then two, whose mean is far from both.
  for (const float distance : {30.0F, 1e3F, 1e6F}) {
    for (const float second : {1.0F, -1.0F}) {
      const auto points = [&](int64_t count) {
        Tensor x = random.tensor({count, 5});
        for (int64_t i = 0; i < x.size(); ++i) {
          x.values<float>()[i] += i / 5 % 2 == 0 ? distance : second * distance;
        }
        return x;
      };
      const Machine machine{.vectors = points(60), .weights = random.tensor({60})};
      Trial trial(random);
      check(trial, machine.add_regressor(trial, points(50)), "support_vectors");
    }
  }
}

TEST_P(KernelTest, MarginsKeepTheirDigitsAndSignsWhereWeightsCancel) {
  // Pairs of near vectors with opposite weights, as a large penalty gives.
  Machine machine{.vectors = random.tensor({80, 5}),
                  .weights = Tensor(ElementType::kFloat32, {80})};
  const std::span<float> vectors = machine.vectors.values<float>();
  for (int64_t i = 0; i < 200; ++i) vectors[200 + i] = vectors[i] * 1.0001F;
  for (int64_t i = 0; i < 80; ++i) machine.weights.values<float>()[i] = i < 40 ? 1e4F : -1e4F;
  Trial trial(random);
  check(trial, machine.add_regressor(trial, random.tensor({100, 5})), "support_vectors");

  // Vectors that mirror each other in the first feature, and samples next to the mirror.
  for (int64_t i = 0; i < 200; ++i) vectors[200 + i] = i % 5 == 0 ? -vectors[i] : vectors[i];
  Tensor x = random.tensor({100, 5});
  for (int64_t i = 0; i < x.size(); i += 5) x.values<float>()[i] *= 1e-7F;
  check(trial, machine.add_regressor(trial, x, true), "support_vectors", 0);
}

TEST_P(KernelTest, ForestsShareTheirRowsAmongThreads) {
  using Integers = std::vector<int64_t>;
  Trial trial(random);
  const auto outputs = trial.graph.add_many(
      "ai.onnx.ml.TreeEnsembleClassifier", {trial.input(rough_samples(random, 701, 2))}, 2,
      {{"nodes_treeids", Integers{0, 0, 0}},
       {"nodes_nodeids", Integers{0, 1, 2}},
       {"nodes_featureids", Integers{1, 0, 0}},
       {"nodes_modes", std::vector<std::string>{"BRANCH_LEQ", "LEAF", "LEAF"}},
       {"nodes_values", std::vector<float>{0, 0, 0}},
       {"nodes_truenodeids", Integers{1, 0, 0}},
       {"nodes_falsenodeids", Integers{2, 0, 0}},
       {"class_treeids", Integers{0, 0}},
       {"class_nodeids", Integers{1, 2}},
       {"class_ids", Integers{0, 2}},
       {"class_weights", std::vector<float>{0.25F, 0.75F}},
       {"classlabels_int64s", labels_for(3)}});
  for (const std::string& output : outputs) check(trial, output, "forest", 0);
}

}  // namespace
}  // namespace pellucid::test
