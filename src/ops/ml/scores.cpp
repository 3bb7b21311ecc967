#include "ops/ml/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/ml/tables.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

/// The standard normal distribution's quantile, by Newton's method on the logarithm of its tail.
double probit(double p) {
  if (p == 0.5) return 0;
  if (p > 0.5) return -probit(1 - p);
  if (p == 0) return -std::numeric_limits<double>::infinity();
  constexpr int kSteps = 8;
  constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  double x = -std::sqrt(-2 * std::log(2 * p));
  for (int step = 0; step < kSteps; ++step) {
    const double tail = std::erfc(-x / std::numbers::sqrt2) / 2;
    x -= std::log(tail / p) * tail / (kDensityAtZero * std::exp(-x * x / 2));
  }
  return x;
}

void softmax(std::span<double> row, bool keeps_zeros) {
  const auto takes_part = [&](double x) { return !keeps_zeros || x != 0; };
  double most = -std::numeric_limits<double>::infinity();
  for (const double x : row) most = takes_part(x) ? std::max(most, x) : most;
  double sum = 0;
  for (double& x : row) {
    if (takes_part(x)) x = std::exp(x - most);
    sum += x;
  }
  if (sum == 0) return;
  for (double& x : row) x /= sum;
}

}  // namespace

Samples samples_of(const Fact& input) {
  if (!input.dims) return {};
  if (input.rank() == 1) return {1, input.dims->front()};
  require_rank(input, 2, "the input");
  return {input.dims->front(), input.dims->back()};
}

SampleRows::SampleRows(const Tensor& input)
    : count_(input.rank() == 1 ? 1 : input.shape().front()),
      features_(input.shape().back()),
      values_(to_doubles(input)) {}

PostTransform post_transform_of(const Node& node) {
  return static_cast<PostTransform>(
      choice_of(node, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

void store_scores(std::span<double> scores, PostTransform transform, Tensor& output) {
  if (transform == PostTransform::kLogistic) {
    std::ranges::transform(scores, scores.begin(), logistic);
  } else if (transform == PostTransform::kProbit) {
    std::ranges::transform(scores, scores.begin(), probit);
  } else if (transform != PostTransform::kNone) {
    const int64_t columns = output.shape().back();
    for (size_t start = 0; start < scores.size(); start += columns) {
      softmax(scores.subspan(start, columns), transform == PostTransform::kSoftmaxZero);
    }
  }
  convert_into(Tensor::view(ElementType::kFloat64, output.shape(), scores.data()), output);
}

Tensor class_labels(const Node& node) {
  Tensor labels =
      required_table(node, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"});
  require_type({.type = labels.type()}, kStrings | TypeSet(ElementType::kInt64), "the labels");
  return labels;
}

void describe_classifier(const Node& node, Dim rows, int64_t columns, std::span<Fact> outputs) {
  post_transform_of(node);
  outputs[0] = {.type = class_labels(node).type(), .dims = Dims{rows}};
  outputs[1] = {.type = ElementType::kFloat32, .dims = Dims{rows, columns}};
}

void store_labels(std::span<const double> scores, const Tensor& labels, Tensor& output) {
  std::vector<int64_t> winners(output.size());
  for (int64_t row = 0; row < output.size(); ++row) {
    const auto own = scores.subspan(row * labels.size(), labels.size());
    const auto rounded = [](double score) { return static_cast<float>(score); };
    winners[row] = std::ranges::max_element(own, {}, rounded) - own.begin();
  }
  take_into(labels, winners, {}, output);
}

std::vector<double> with_opposites(std::span<const double> scores, double total) {
  std::vector<double> pairs;
  pairs.reserve(2 * scores.size());
  for (const double score : scores) {
    pairs.push_back(total - static_cast<float>(score));
    pairs.push_back(score);
  }
  return pairs;
}

}  // namespace pellucid
