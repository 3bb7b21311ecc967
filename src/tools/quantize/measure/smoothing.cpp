#include "tools/quantize/measure/smoothing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "tools/run/statistics.h"

namespace pellucid::quantize {
namespace {

/// How much of a channel's excess moves into its weights, as an exponent.
constexpr std::array kStrengths = {0.4, 0.6, 0.8};
/// Of the squared error without smoothing.
constexpr double kMostErrorLeft = 0.5;

/// Channels above the median are lowered, and the others stay.
Smoothing smoothing_with(const ChannelStatistics& channels, double strength) {
  std::vector<double> peaks;
  peaks.reserve(channels.most.size());
  for (size_t k = 0; k < channels.most.size(); ++k) {
    peaks.push_back(std::max(channels.most[k], -channels.least[k]));
  }
  const double median = quantile(peaks, 0.5);
  Smoothing smoothing;
  float least = 0;
  float most = 0;
  for (size_t k = 0; k < peaks.size(); ++k) {
    const bool is_high = median > 0 && peaks[k] > median;
    const auto factor = static_cast<float>(is_high ? std::pow(peaks[k] / median, strength) : 1);
    smoothing.factors.push_back(factor);
    least = std::min(least, channels.least[k] / factor);
    most = std::max(most, channels.most[k] / factor);
  }
  smoothing.scaling = dynamic_scaling(least, most);
  return smoothing;
}

/// In proportion to the squared error of the results, if each rounding errs evenly and by itself.
double expected_error(const Smoothing& smoothing, const ChannelStatistics& channels,
                      const std::vector<Tensor>& matrices) {
  const std::vector<float>& factors = smoothing.factors;
  double input_squares = 0;
  for (size_t k = 0; k < factors.size(); ++k) {
    input_squares +=
        (channels.variance[k] + std::pow(channels.mean[k], 2)) / std::pow(factors[k], 2);
  }
  double weight_squares = 0;
  double weight_steps = 0;
  for (const Tensor& matrix : matrices) {
    const std::span<const float> weights = matrix.values<float>();
    for (size_t row = 0; row < weights.size(); row += factors.size()) {
      double largest = 0;
      for (size_t k = 0; k < factors.size(); ++k) {
        const double weight = weights[row + k] * factors[k];
        weight_squares += weight * weight;
        largest = std::max(largest, weight * weight);
      }
      weight_steps += largest / (INT8_MAX * INT8_MAX);
    }
  }
  return std::pow(smoothing.scaling.scale, 2) * weight_squares + weight_steps * input_squares;
}

}  // namespace

std::optional<Smoothing> best_smoothing(const ChannelStatistics& channels,
                                        std::span<const Product* const> products) {
  std::vector<Tensor> matrices;
  for (const Product* product : products) matrices.push_back(product->rows());
  double least_error =
      kMostErrorLeft * expected_error(smoothing_with(channels, 0), channels, matrices);
  std::optional<Smoothing> best;
  for (const double strength : kStrengths) {
    Smoothing smoothing = smoothing_with(channels, strength);
    if (const double error = expected_error(smoothing, channels, matrices); error < least_error) {
      least_error = error;
      best = std::move(smoothing);
    }
  }
  return best;
}

}  // namespace pellucid::quantize
