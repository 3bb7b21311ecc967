#include "tools/quantize/measure/holdout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "tools/run/statistics.h"

namespace pellucid::quantize {
namespace {

constexpr size_t kMostHeld = 64;
constexpr size_t kMostHeldBytes = size_t{512} << 20;

// As shares of the error.
constexpr double kLeastMargin = 0.05;
constexpr double kMostMargin = 0.25;

size_t bytes_in(const Tensor& value) {
  size_t bytes = value.byte_size();
  if (!kContainers.contains(value.type())) return bytes;
  for (const Tensor& item : value.items()) bytes += bytes_in(item);
  return bytes;
}

/// Of all samples but `left_out`.
Deviation pooled(const std::vector<Deviation>& by_sample, size_t left_out = SIZE_MAX) {
  Deviation sum;
  for (size_t i = 0; i < by_sample.size(); ++i) {
    if (i != left_out) sum += by_sample[i];
  }
  return sum;
}

void judge_by_norms(const std::vector<std::vector<Deviation>>& by_output, Accuracy& accuracy) {
  for (const std::vector<Deviation>& by_sample : by_output) {
    std::vector<double> without_each;
    without_each.reserve(by_sample.size());
    for (size_t i = 0; i < by_sample.size(); ++i) {
      without_each.push_back(pooled(by_sample, i).error());
    }
    const double error = pooled(by_sample).error();
    accuracy.error = std::max(accuracy.error, error);
    accuracy.bound = std::max(accuracy.bound, with_margin(error, without_each));
  }
}

/// Takes the place of what judge_by_norms() has found.
void judge_by_scores(std::vector<double> scores, Accuracy& accuracy) {
  const auto count = static_cast<double>(scores.size());
  if (std::ranges::all_of(scores, [](double score) { return score == 0; })) {
    // A rate of mistakes that is 0 on so few rows may be up to 3 in that many, at 95% confidence.
    double rows = count;
    for (const Deviation& each : accuracy.outputs)
      rows = std::max(rows, static_cast<double>(each.rows()));
    accuracy.error = 0;
    accuracy.bound = std::min(accuracy.bound, 3 / rows);
    return;
  }
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score = (sum - score) / std::max(count - 1, 1.0);
  accuracy.error = std::isnan(sum) ? HUGE_VAL : sum / count;
  accuracy.bound = with_margin(accuracy.error, scores);
}

}  // namespace

Holdout::Holdout(const Samples& samples, const Engine& original, Metric metric)
    : samples_(samples), metric_(std::move(metric)) {
  // Spread evenly, since the order of files often follows their classes.
  const size_t stride = std::max<size_t>(3, (samples.size() + kMostHeld - 1) / kMostHeld);
  const size_t first = samples.size() > 1 ? 1 : 0;
  size_t bytes = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const bool is_held = i % stride == first && size() < kMostHeld && bytes < kMostHeldBytes;
    if (!is_held || samples.size() == 1) calibrating_.push_back(i);
    if (!is_held) continue;
    const Feeds feeds = samples.read(i);
    try {
      held_.push_back({i, original.run(feeds)});
    } catch (const Error& error) {
      rethrow_in(samples.name(i), error);
    }
    for (const Tensor& output : held_.back().outputs) bytes += bytes_in(output);
  }
  require_numbers(original);
}

void Holdout::require_numbers(const Engine& original) const {
  std::vector<std::string> lacking;
  for (size_t i = 0; i < original.outputs().size(); ++i) {
    Deviation itself;
    for (const Held& held : held_) itself.add(held.outputs[i], held.outputs[i]);
    if (itself.is_empty()) lacking.push_back(original.outputs()[i].name);
  }
  // One that lacks them on several samples, while others do not, probably always does.
  if (lacking.empty() || (size() > 1 && lacking.size() < original.outputs().size())) return;
  fail(ErrorKind::kInvalidArgument,
       "the output '{}' is empty or not finite, so no error can be measured; give samples on which "
       "it has numbers",
       lacking.front());
}

Accuracy Holdout::check(const Engine& candidate) const {
  std::vector<std::vector<Deviation>> by_output(candidate.outputs().size());
  std::vector<double> scores;
  for (const auto& [sample, expected] : held_) {
    const std::vector<Tensor> actual = candidate.run(samples_.read(sample));
    for (size_t i = 0; i < actual.size(); ++i)
      by_output[i].emplace_back().add(expected[i], actual[i]);
    if (metric_) scores.push_back(metric_(expected, actual));
  }
  Accuracy accuracy;
  for (const std::vector<Deviation>& by_sample : by_output) {
    accuracy.outputs.push_back(pooled(by_sample));
  }
  judge_by_norms(by_output, accuracy);
  if (metric_) judge_by_scores(std::move(scores), accuracy);
  return accuracy;
}

double with_margin(double error, const std::vector<double>& without_each) {
  if (!std::isfinite(error)) return error;
  // The jackknife's standard error.
  const auto count = static_cast<double>(without_each.size());
  const double spread = statistics_of(without_each).deviation * (count - 1) / std::sqrt(count);
  const double size = std::abs(error);
  const bool is_known = count > 1 && std::isfinite(spread);
  return error + std::clamp(is_known ? spread : HUGE_VAL, kLeastMargin * size, kMostMargin * size);
}

}  // namespace pellucid::quantize
