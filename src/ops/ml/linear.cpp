// Linear models and support vector machines.

#include <numeric>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/ml/scores.h"
#include "ops/ml/support_vectors.h"
#include "ops/ml/tables.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

double dot(std::span<const double> x, const float* weights) {
  return std::inner_product(x.begin(), x.end(), weights, 0.0);
}

/// Checks that the attribute `name` holds `count` rows as long as the input's.
void require_rows(const Node& node, std::string_view name, int64_t count, Samples samples) {
  const int64_t length = std::ssize(list_of<float>(node, name));
  if (count < 1 || length == 0 || length % count != 0) {
    fail(ErrorKind::kInvalidGraph, "the {} elements of attribute '{}' do not make {} rows", length,
         name, count);
  }
  merge_dims(samples.features, length / count, "the features of the input and of the model");
}

/// `intercepts` has no element, one for all scores, or one for each.
std::vector<double> linear_scores(const Node& node, const SampleRows& samples,
                                  std::span<const float> intercepts) {
  const std::span<const float> weights = list_of<float>(node, "coefficients");
  const int64_t count =
      intercepts.size() > 1 ? std::ssize(intercepts) : std::ssize(weights) / samples.features();
  std::vector<double> scores;
  scores.reserve(samples.count() * count);
  for (int64_t row = 0; row < samples.count(); ++row) {
    for (int64_t i = 0; i < count; ++i) {
      const double intercept = intercepts.empty() ? 0 : intercepts[i % intercepts.size()];
      scores.push_back(dot(samples[row], &weights[i * samples.features()]) + intercept);
    }
  }
  return scores;
}

int64_t linear_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  const int64_t weights = std::ssize(list_of<float>(node, "coefficients")) +
                          std::ssize(list_of<float>(node, "support_vectors"));
  return saturating_product({2, samples_of(inputs[0]).rows.number(), weights});
}

void require_linear_model(const Node& node, int64_t scores, Samples samples) {
  require_rows(node, "coefficients", scores, samples);
  const int64_t intercepts = std::ssize(list_of<float>(node, "intercepts"));
  if (intercepts != 0) require_length("intercepts", intercepts, scores);
}

void describe_regressor(const Node& node, Dim rows, int64_t targets, std::span<Fact> outputs) {
  post_transform_of(node);
  outputs[0] = {.type = ElementType::kFloat32, .dims = Dims{rows, targets}};
}

void infer_linear_regressor(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Samples samples = samples_of(inputs[0]);
  const int64_t targets = attribute<int64_t>(node, "targets");
  require_linear_model(node, targets, samples);
  describe_regressor(node, samples.rows, targets, outputs);
}

void run_linear_regressor(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  auto scores = linear_scores(node, SampleRows(inputs[0]), list_of<float>(node, "intercepts"));
  store_scores(scores, post_transform_of(node), outputs[0]);
}

void infer_linear_classifier(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Samples samples = samples_of(inputs[0]);
  const int64_t classes = class_labels(node).size();
  // Two classes may share one row of coefficients.
  const size_t intercepts = list_of<float>(node, "intercepts").size();
  const int64_t weights = std::ssize(list_of<float>(node, "coefficients"));
  const bool may_share =
      intercepts == 1 || (intercepts == 0 && !samples.features.differs_from(weights));
  // onnxruntime's own example has more coefficients than it uses, and people start from it.
  const bool has_surplus = classes > 1 && std::cmp_equal(intercepts, classes) &&
                           samples.features.is_number() && samples.features.number() > 0 &&
                           samples.features.number() < weights / classes;
  if (!has_surplus) require_linear_model(node, classes == 2 && may_share ? 1 : classes, samples);
  describe_classifier(node, samples.rows, classes, outputs);
}

void run_linear_classifier(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  auto scores = linear_scores(node, SampleRows(inputs[0]), list_of<float>(node, "intercepts"));
  if (std::ssize(scores) < outputs[1].size()) scores = with_opposites(scores, 0);
  store_labels(scores, class_labels(node), outputs[0]);
  store_scores(scores, post_transform_of(node), outputs[1]);
}

void require_floats(const Node& node, std::string_view name, int64_t length) {
  require_length(name, std::ssize(list_of<float>(node, name)), length);
}

void infer_svm_regressor(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Samples samples = samples_of(inputs[0]);
  const SupportVectors checked(node);
  if (const int64_t vectors = attribute<int64_t>(node, "n_supports"); vectors != 0) {
    require_rows(node, "support_vectors", vectors, samples);
    require_floats(node, "coefficients", vectors);
  } else {
    require_rows(node, "coefficients", 1, samples);
  }
  require_floats(node, "rho", 1);
  describe_regressor(node, samples.rows, 1, outputs);
}

void run_svm_regressor(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const SampleRows samples(inputs[0]);
  const SupportVectorMachine machine(node);
  const bool is_linear = attribute<int64_t>(node, "n_supports") == 0;
  std::vector<double> scores(samples.count());
  for (int64_t row = 0; row < samples.count(); ++row) {
    // Without support vectors the coefficients weigh the features themselves.
    machine.decide(
        is_linear ? machine.margins_from(samples[row]) : machine.margins_of(samples[row]),
        {&scores[row], 1});
  }
  store_scores(scores, post_transform_of(node), outputs[0]);
}

/// Zero for a linear model.
int64_t count_support_vectors(const Node& node) {
  const int64_t most = std::ssize(list_of<float>(node, "support_vectors"));
  int64_t total = 0;
  for (const int64_t count : list_of<int64_t>(node, "vectors_per_class")) {
    if (count < 0 || count > most - total) {
      fail(ErrorKind::kInvalidGraph, "'vectors_per_class' does not fit 'support_vectors'");
    }
    total += count;
  }
  return total;
}

void infer_svm_classifier(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Samples samples = samples_of(inputs[0]);
  const SupportVectors checked(node);
  const int64_t classes = class_labels(node).size();
  int64_t columns = classes;
  if (const int64_t vectors = count_support_vectors(node); vectors == 0) {
    require_rows(node, "coefficients", classes, samples);
    if (list_of<float>(node, "rho").size() != 1) require_floats(node, "rho", classes);
  } else {
    if (classes < 2) fail(ErrorKind::kInvalidGraph, "there must be two classes or more");
    const int64_t pairs = saturating_product({classes, classes - 1}) / 2;
    require_length("vectors_per_class", std::ssize(list_of<int64_t>(node, "vectors_per_class")),
                   classes);
    require_rows(node, "support_vectors", vectors, samples);
    require_floats(node, "coefficients", saturating_product({classes - 1, vectors}));
    require_floats(node, "rho", pairs);
    if (list_of<float>(node, "prob_a").empty()) {
      columns = std::max<int64_t>(pairs, 2);
    } else {
      require_floats(node, "prob_a", pairs);
      require_floats(node, "prob_b", pairs);
    }
  }
  describe_classifier(node, samples.rows, columns, outputs);
}

void run_svm_classifier(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const SampleRows samples(inputs[0]);
  const Tensor labels = class_labels(node);
  std::vector<double> scores;
  if (count_support_vectors(node) == 0) {
    scores = linear_scores(node, samples, list_of<float>(node, "rho"));
    store_labels(scores, labels, outputs[0]);
  } else {
    const SupportVectorMachine machine(node);
    const int64_t columns = outputs[1].shape().back();
    scores.resize(outputs[1].size());
    std::vector<int64_t> winners(samples.count());
    for (int64_t row = 0; row < samples.count(); ++row) {
      const std::span<double> own = std::span(scores).subspan(row * columns, columns);
      winners[row] = machine.decide(machine.margins_of(samples[row]), own).winner;
    }
    take_into(labels, winners, {}, outputs[0]);
  }
  store_scores(scores, post_transform_of(node), outputs[1]);
}

Operator predictor(std::string_view name, int outputs, ShapeRule infer, ReferenceKernel kernel) {
  return {.name = name,
          .domain = kMlDomain,
          .outputs = {outputs, outputs},
          .attributes = {{"coefficients", AttributeType::kFloatList}, {"post_transform", "NONE"}},
          .types = kFeatureTypes,
          .infer = infer,
          .reference = kernel,
          .flops = linear_flops};
}

}  // namespace

std::span<const Operator> ml_linear_operators() {
  static const std::vector<Operator> kOperators = {
      predictor("LinearClassifier", 2, infer_linear_classifier, run_linear_classifier)
          .with({{"classlabels_ints", AttributeType::kIntList},
                 {"classlabels_strings", AttributeType::kStringList},
                 {"intercepts", AttributeType::kFloatList},
                 {"multi_class", 0}}),
      predictor("LinearRegressor", 1, infer_linear_regressor, run_linear_regressor)
          .with({{"intercepts", AttributeType::kFloatList}, {"targets", 1}}),
      predictor("SVMClassifier", 2, infer_svm_classifier, run_svm_classifier)
          .with({{"classlabels_ints", AttributeType::kIntList},
                 {"classlabels_strings", AttributeType::kStringList},
                 {"kernel_params", AttributeType::kFloatList},
                 {"kernel_type", "LINEAR"},
                 {"prob_a", AttributeType::kFloatList},
                 {"prob_b", AttributeType::kFloatList},
                 {"rho", AttributeType::kFloatList},
                 {"support_vectors", AttributeType::kFloatList},
                 {"vectors_per_class", AttributeType::kIntList}}),
      predictor("SVMRegressor", 1, infer_svm_regressor, run_svm_regressor)
          .with({{"kernel_params", AttributeType::kFloatList},
                 {"kernel_type", "LINEAR"},
                 {"n_supports", 0},
                 {"one_class", 0},
                 {"rho", AttributeType::kFloatList},
                 {"support_vectors", AttributeType::kFloatList}}),
  };
  return kOperators;
}

}  // namespace pellucid
