#pragma once

#include <optional>
#include <span>
#include <vector>

namespace pellucid {

// No sample may be empty.

/// Interpolates linearly between the two nearest values. `share` is from 0 to 1.
double quantile(std::vector<double> sample, double share);

struct Statistics {
  double median = 0;
  double mean = 0;
  /// The sample standard deviation; 0 for a single value.
  double deviation = 0;
  double minimum = 0;
  double p90 = 0;
};

Statistics statistics_of(const std::vector<double>& sample);

struct Interval {
  double low = 0;
  double high = 0;
};

/// Holds the true median with a probability of 95% or more, whatever the distribution: its ends are
/// the order statistics of the sign test. None for fewer than six values, which cannot be so sure.
std::optional<Interval> median_interval(std::vector<double> sample);

struct Ratio {
  double value = 1;
  std::optional<Interval> interval;

  bool is_within_noise() const { return !interval || (interval->low <= 1 && 1 <= interval->high); }
  Ratio inverse() const {
    if (!interval) return {1 / value};
    return {1 / value, Interval{1 / interval->high, 1 / interval->low}};
  }
};

/// The median of times[i] / baseline[i]. What slows both of a pair alike drops out. The interval
/// allows for each time being off by `resolution`, an error that can be the same in every pair.
Ratio paired_ratio(std::span<const double> times, std::span<const double> baseline,
                   double resolution = 0);

}  // namespace pellucid
