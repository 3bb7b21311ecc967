#include "tools/run/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace pellucid {
namespace {

/// The probability left to each side of an interval.
constexpr double kTail = 0.025;

}  // namespace

double quantile(std::vector<double> sample, double share) {
  std::ranges::sort(sample);
  const double position = share * static_cast<double>(sample.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sample.size() - 1);
  return std::lerp(sample[below], sample[above], position - static_cast<double>(below));
}

Statistics statistics_of(const std::vector<double>& sample) {
  const auto count = static_cast<double>(sample.size());
  const double mean = std::accumulate(sample.begin(), sample.end(), 0.0) / count;
  double squares = 0;
  for (const double value : sample) squares += (value - mean) * (value - mean);
  return {.median = quantile(sample, 0.5),
          .mean = mean,
          .deviation = count > 1 ? std::sqrt(squares / (count - 1)) : 0,
          .minimum = std::ranges::min(sample),
          .p90 = quantile(sample, 0.9)};
}

std::optional<Interval> median_interval(std::vector<double> sample) {
  // The number of values below the median is binomial. In logarithms, since 2^-count underflows.
  const auto count = static_cast<double>(sample.size());
  double log_probability = -count * std::numbers::ln2;
  double tail = std::exp(log_probability);
  size_t rank = 0;
  while (tail <= kTail) {
    const auto below = static_cast<double>(++rank);
    log_probability += std::log((count - below + 1) / below);
    tail += std::exp(log_probability);
  }
  if (rank == 0) return std::nullopt;
  std::ranges::sort(sample);
  return Interval{sample[rank - 1], sample[sample.size() - rank]};
}

Ratio paired_ratio(std::span<const double> times, std::span<const double> baseline,
                   double resolution) {
  const auto ratios = [&](double error) {
    std::vector<double> all(times.size());
    for (size_t i = 0; i < times.size(); ++i) {
      // A baseline below the resolution leaves no upper bound, but reports need a number.
      const double least = std::min(baseline[i], 1.0);
      all[i] = std::max(times[i] + error, 0.0) / std::max(baseline[i] - error, least);
    }
    return all;
  };
  Ratio ratio{.value = quantile(ratios(0), 0.5)};
  const std::optional<Interval> lower = median_interval(ratios(-resolution));
  const std::optional<Interval> upper = median_interval(ratios(resolution));
  if (lower && upper) ratio.interval = Interval{lower->low, upper->high};
  return ratio;
}

}  // namespace pellucid
