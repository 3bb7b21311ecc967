#include "tools/quantize/measure/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace pellucid::quantize {
namespace {

/// Leaves the sign, the exponent and five bits, so a bin is at most 3% wide.
constexpr int kDroppedBits = 18;
constexpr uint32_t kBins = 1U << (32 - kDroppedBits);
/// Masks use larger numbers for infinity; with smaller ones, products of scales would vanish.
constexpr float kMostMagnitude = 0x1p60F;
constexpr float kLeastMagnitude = 0x1p-50F;
/// Clipping always errs the same way, and at the values that say most.
constexpr double kClippingWeight = 4;

struct Bin {
  /// Its end that is farther from zero.
  float edge = 0;
  double middle = 0;
  double count = 0;
};

double squared_error(const std::vector<Bin>& bins, float least, float most) {
  const double step = (double{most} - least) / UINT8_MAX;
  double sum = 0;
  for (const Bin& bin : bins) {
    const double clipped = std::max({least - bin.middle, bin.middle - most, 0.0});
    const double rounded = std::min(step * step / 12, bin.middle * bin.middle);
    sum += bin.count * (rounded + kClippingWeight * clipped * clipped);
  }
  return sum;
}

}  // namespace

Histogram::Histogram() : counts_(kBins) {}

void Histogram::add(std::span<const float> values) {
  for (const float x : values) ++counts_[std::bit_cast<uint32_t>(x) >> kDroppedBits];
}

Scaling Histogram::best_scaling() const {
  std::vector<Bin> bins;
  float least = 0;
  float most = 0;
  for (uint32_t i = 0; i < kBins; ++i) {
    const auto start = std::bit_cast<float>(i << kDroppedBits);
    if (counts_[i] == 0 ||
        !(std::abs(start) >= kLeastMagnitude && std::abs(start) < kMostMagnitude)) {
      continue;
    }
    const auto edge = std::bit_cast<float>((i + 1) << kDroppedBits);
    bins.push_back({edge, (double{start} + edge) / 2, static_cast<double>(counts_[i])});
    least = std::min(least, edge);
    most = std::max(most, edge);
  }
  // Both ends move in turn, since each changes the step that the other must pay for.
  double error = squared_error(bins, least, most);
  for (int round = 0; round < 2; ++round) {
    for (const Bin& bin : bins) {
      const float low = bin.edge < 0 ? bin.edge : least;
      const float high = bin.edge > 0 ? bin.edge : most;
      if (const double tried = squared_error(bins, low, high); tried < error) {
        error = tried;
        least = low;
        most = high;
      }
    }
  }
  return dynamic_scaling(least, most);
}

}  // namespace pellucid::quantize
