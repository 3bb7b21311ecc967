// Linear models and support vector machines.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/ml/scores.h"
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

/// The support vectors, and the function that compares a sample with them.
class SupportVectors {
 public:
  explicit SupportVectors(const Node& node)
      : kind_(static_cast<Kind>(
            choice_of(node, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))),
        vectors_(list_of<float>(node, "support_vectors")) {
    const std::span<const float> parameters = list_of<float>(node, "kernel_params");
    if (parameters.empty()) return;
    require_length("kernel_params", std::ssize(parameters), 3);
    gamma_ = parameters[0];
    offset_ = parameters[1];
    degree_ = parameters[2];
  }

  std::vector<double> similarities(std::span<const double> sample) const {
    std::vector<double> result(vectors_.size() / sample.size());
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = similarity(sample, &vectors_[i * sample.size()]);
    }
    return result;
  }

 private:
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };

  double similarity(std::span<const double> sample, const float* vector) const {
    if (kind_ == Kind::kRadial) {
      double distance = 0;
      for (size_t i = 0; i < sample.size(); ++i) {
        distance += (sample[i] - vector[i]) * (sample[i] - vector[i]);
      }
      return std::exp(-gamma_ * distance);
    }
    const double product = dot(sample, vector);
    if (kind_ == Kind::kLinear) return product;
    const double scaled = gamma_ * product + offset_;
    return kind_ == Kind::kSigmoid ? std::tanh(scaled) : std::pow(scaled, degree_);
  }

  Kind kind_;
  std::span<const float> vectors_;
  double gamma_ = 0;
  double offset_ = 0;
  double degree_ = 0;
};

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
  const SupportVectors vectors(node);
  const bool is_linear = attribute<int64_t>(node, "n_supports") == 0;
  const bool is_one_class = attribute<bool>(node, "one_class");
  const float* weights = list_of<float>(node, "coefficients").data();
  const double rho = list_of<float>(node, "rho")[0];
  std::vector<double> scores(samples.count());
  for (int64_t row = 0; row < samples.count(); ++row) {
    scores[row] = rho + (is_linear ? dot(samples[row], weights)
                                   : dot(vectors.similarities(samples[row]), weights));
    if (is_one_class) scores[row] = scores[row] > 0 ? 1 : -1;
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

/// The probabilities of n classes, from the chance that i beats j at wins[i * n + j]: the second
/// method of Wu, Lin and Weng (2004). It stops where libsvm does, to give the same numbers.
std::vector<double> couple_pairs(std::span<const double> wins, int64_t n) {
  std::vector<double> q(n * n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      if (i == j) continue;
      q[i * n + i] += wins[j * n + i] * wins[j * n + i];
      q[i * n + j] = -wins[j * n + i] * wins[i * n + j];
    }
  }
  // Minimizes p'Qp over the p that sum to 1, where every element of Qp equals p'Qp.
  std::vector<double> p(n, 1.0 / n);
  std::vector<double> qp(n);
  const auto objective = [&] { return std::inner_product(p.begin(), p.end(), qp.begin(), 0.0); };
  for (int64_t round = 0; round < std::max<int64_t>(100, n); ++round) {
    for (int64_t i = 0; i < n; ++i) qp[i] = std::inner_product(p.begin(), p.end(), &q[i * n], 0.0);
    const double level = objective();
    if (std::ranges::all_of(qp, [&](double x) { return std::abs(x - level) < 0.005 / n; })) break;
    for (int64_t i = 0; i < n; ++i) {
      const double step = (objective() - qp[i]) / q[i * n + i];
      p[i] += step;
      for (int64_t j = 0; j < n; ++j) {
        qp[j] = (qp[j] + step * q[i * n + j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
  return p;
}

/// One machine for each pair of classes, in libsvm's layout.
class PairwiseMachines {
 public:
  explicit PairwiseMachines(const Node& node)
      : vectors_(node),
        weights_(list_of<float>(node, "coefficients")),
        rho_(list_of<float>(node, "rho")),
        slopes_(list_of<float>(node, "prob_a")),
        offsets_(list_of<float>(node, "prob_b")) {
    for (const int64_t count : list_of<int64_t>(node, "vectors_per_class")) {
      starts_.push_back(starts_.back() + count);
    }
  }

  /// Counts the votes for each class, and gives the probabilities, or else each pair's margin.
  std::vector<double> decide(std::span<const double> sample, std::span<double> votes) const {
    constexpr double kLeastChance = 1e-7;
    const int64_t classes = std::ssize(votes);
    const std::vector<double> similarities = vectors_.similarities(sample);
    const auto share = [&](int64_t own, int64_t row) {
      return dot(std::span(similarities).subspan(starts_[own], starts_[own + 1] - starts_[own]),
                 weights_.data() + row * starts_.back() + starts_[own]);
    };
    std::vector<double> margins;
    std::vector<double> wins(slopes_.empty() ? 0 : classes * classes);
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        const size_t pair = margins.size();
        const double margin = margins.emplace_back(share(i, j - 1) + share(j, i) + rho_[pair]);
        ++votes[margin > 0 ? i : j];
        if (wins.empty()) continue;
        const double chance = logistic(-(slopes_[pair] * margin + offsets_[pair]));
        wins[i * classes + j] = std::clamp(chance, kLeastChance, 1 - kLeastChance);
        wins[j * classes + i] = 1 - wins[i * classes + j];
      }
    }
    if (!wins.empty()) return couple_pairs(wins, classes);
    return classes == 2 ? with_opposites(margins, 0) : margins;
  }

 private:
  SupportVectors vectors_;
  std::span<const float> weights_;
  std::span<const float> rho_;
  std::span<const float> slopes_;
  std::span<const float> offsets_;
  /// Where each class's vectors start, and the last one's end.
  std::vector<int64_t> starts_{0};
};

void run_svm_classifier(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const SampleRows samples(inputs[0]);
  const Tensor labels = class_labels(node);
  std::vector<double> scores;
  if (count_support_vectors(node) == 0) {
    scores = linear_scores(node, samples, list_of<float>(node, "rho"));
    store_labels(scores, labels, outputs[0]);
  } else {
    const PairwiseMachines machines(node);
    std::vector<double> votes(samples.count() * labels.size());
    for (int64_t row = 0; row < samples.count(); ++row) {
      const std::vector<double> own = machines.decide(
          samples[row], std::span(votes).subspan(row * labels.size(), labels.size()));
      scores.insert(scores.end(), own.begin(), own.end());
    }
    store_labels(votes, labels, outputs[0]);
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
