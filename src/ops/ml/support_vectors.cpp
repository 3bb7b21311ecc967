#include "ops/ml/support_vectors.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "ops/ml/scores.h"
#include "ops/ml/tables.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

/// The sum of term(x[k], v[k]), in four parts that the compiler makes vectors of.
template <typename Term>
double sum_of_terms(std::span<const double> x, const float* v, Term term) {
  constexpr size_t kParts = 4;
  std::array<double, kParts> sums{};
  size_t k = 0;
  for (; k + kParts <= x.size(); k += kParts) {
    for (size_t i = 0; i < kParts; ++i) sums[i] += term(x[k + i], v[k + i]);
  }
  double sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  for (; k < x.size(); ++k) sum += term(x[k], v[k]);
  return sum;
}

template <typename Term>
std::vector<double> sums_over_features(std::span<const double> sample,
                                       std::span<const float> vectors, Term term) {
  std::vector<double> sums(vectors.size() / sample.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = sum_of_terms(sample, &vectors[i * sample.size()], term);
  }
  return sums;
}

/// The probabilities `p` of n classes, from the chance that i beats j at wins[i * n + j]: the
/// second method of Wu, Lin and Weng (2004). It stops where libsvm does, to give the same numbers,
/// and returns how near it came to stopping in another round.
double couple_pairs(std::span<const double> wins, std::span<double> p) {
  const int64_t n = std::ssize(p);
  std::vector<double> q(n * n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      if (i == j) continue;
      q[i * n + i] += wins[j * n + i] * wins[j * n + i];
      q[i * n + j] = -wins[j * n + i] * wins[i * n + j];
    }
  }
  // Minimizes p'Qp over the p that sum to 1, where every element of Qp equals p'Qp.
  std::ranges::fill(p, 1.0 / n);
  std::vector<double> qp(n);
  const auto objective = [&] { return std::inner_product(p.begin(), p.end(), qp.begin(), 0.0); };
  const double tolerance = 0.005 / n;
  double nearest = std::numeric_limits<double>::infinity();
  for (int64_t round = 0; round < std::max<int64_t>(100, n); ++round) {
    for (int64_t i = 0; i < n; ++i) qp[i] = std::inner_product(p.begin(), p.end(), &q[i * n], 0.0);
    const double level = objective();
    double worst = std::abs(qp[0] - level);
    for (const double x : qp) worst = std::max(worst, std::abs(x - level));
    nearest = std::min(nearest, std::abs(worst - tolerance));
    if (worst < tolerance) break;
    for (int64_t i = 0; i < n; ++i) {
      const double step = (objective() - qp[i]) / q[i * n + i];
      p[i] += step;
      for (int64_t j = 0; j < n; ++j) {
        qp[j] = (qp[j] + step * q[i * n + j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
  return nearest;
}

/// The first of n classes that wins the most pairs.
int64_t most_voted(std::span<const double> margins, int64_t n) {
  const auto first_wins = [&](int64_t i, int64_t j) {
    return margins[i * (2 * n - i - 1) / 2 + j - i - 1] > 0;
  };
  int64_t winner = 0;
  int64_t most = 0;
  for (int64_t i = 0; i < n; ++i) {
    int64_t votes = 0;
    for (int64_t j = 0; j < i; ++j) votes += int64_t{!first_wins(j, i)};
    for (int64_t j = i + 1; j < n; ++j) votes += int64_t{first_wins(i, j)};
    winner = votes > most ? i : winner;
    most = std::max(most, votes);
  }
  return winner;
}

}  // namespace

SupportVectors::SupportVectors(const Node& node)
    : kind(static_cast<Kind>(choice_of(node, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}))),
      values(list_of<float>(node, "support_vectors")) {
  const std::span<const float> parameters = list_of<float>(node, "kernel_params");
  if (parameters.empty()) return;
  require_length("kernel_params", std::ssize(parameters), 3);
  gamma = parameters[0];
  offset = parameters[1];
  degree = parameters[2];
}

std::vector<double> SupportVectors::similarities(std::span<const double> sample) const {
  if (kind == Kind::kRadial) {
    std::vector<double> distances =
        sums_over_features(sample, values, [](double x, double v) { return (x - v) * (x - v); });
    for (double& distance : distances) distance = std::exp(-gamma * distance);
    return distances;
  }
  std::vector<double> products = sums_over_features(sample, values, std::multiplies<double>());
  if (kind == Kind::kLinear) return products;
  for (double& product : products) {
    const double z = gamma * product + offset;
    product = kind == Kind::kSigmoid ? std::tanh(z)
              : degree == 2          ? z * z
              : degree == 3          ? z * z * z
                                     : std::pow(z, degree);
  }
  return products;
}

double SupportVectorMachine::Share::weigh(std::span<const double> similarities) const {
  return sum_of_terms(similarities.subspan(first, count), weights, std::multiplies<double>());
}

SupportVectorMachine::SupportVectorMachine(const Node& node)
    : vectors_(node),
      slopes_(list_of<float>(node, "prob_a")),
      offsets_(list_of<float>(node, "prob_b")) {
  const std::span<const float> weights = list_of<float>(node, "coefficients");
  const std::span<const float> rho = list_of<float>(node, "rho");
  if (node.op_type == "SVMRegressor") {
    is_one_class_ = attribute<bool>(node, "one_class");
    margins_.push_back({{Share{0, std::ssize(weights), weights.data()}}, rho[0]});
    return;
  }
  const std::span<const int64_t> counts = list_of<int64_t>(node, "vectors_per_class");
  classes_ = std::ssize(counts);
  std::vector<int64_t> starts{0};
  for (const int64_t count : counts) starts.push_back(starts.back() + count);
  const auto share = [&](int64_t own, int64_t row) {
    return Share{starts[own], counts[own], weights.data() + row * starts.back() + starts[own]};
  };
  margins_.reserve(rho.size());
  for (int64_t i = 0; i < classes_; ++i) {
    for (int64_t j = i + 1; j < classes_; ++j) {
      margins_.push_back({{share(i, j - 1), share(j, i)}, rho[margins_.size()]});
    }
  }
}

std::vector<double> SupportVectorMachine::margins_from(std::span<const double> similarities) const {
  std::vector<double> result;
  result.reserve(margins_.size());
  for (const auto& [shares, rho] : margins_) {
    result.push_back(shares[0].weigh(similarities) + shares[1].weigh(similarities) + rho);
  }
  return result;
}

SupportVectorMachine::Decision SupportVectorMachine::decide(std::span<const double> margins,
                                                            std::span<double> scores) const {
  double leeway = std::numeric_limits<double>::infinity();
  if (classes_ == 0) {
    scores[0] = !is_one_class_ ? margins[0] : margins[0] > 0 ? 1 : -1;
    return {0, is_one_class_ ? std::abs(margins[0]) : leeway};
  }
  for (const double margin : margins) leeway = std::min(leeway, std::abs(margin));
  const int64_t winner = most_voted(margins, classes_);
  if (slopes_.empty()) {
    // Two classes have one margin, and its opposite before it.
    scores[0] = 0 - margins[0];
    std::ranges::copy(margins, scores.last(margins.size()).begin());
    return {winner, leeway};
  }
  constexpr double kLeastChance = 1e-7;
  std::vector<double> wins(classes_ * classes_);
  double steepest = 0;
  for (int64_t i = 0, pair = 0; i < classes_; ++i) {
    for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
      const double chance = logistic(-(slopes_[pair] * margins[pair] + offsets_[pair]));
      wins[i * classes_ + j] = std::clamp(chance, kLeastChance, 1 - kLeastChance);
      wins[j * classes_ + i] = 1 - wins[i * classes_ + j];
      steepest = std::max(steepest, std::abs(slopes_[pair]) / 4.0);
    }
  }
  return {winner, std::min(leeway, couple_pairs(wins, scores) / steepest)};
}

}  // namespace pellucid
