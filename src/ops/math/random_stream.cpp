#include "ops/math/random_stream.h"

#include <array>
#include <cmath>
#include <random>

namespace pellucid {
namespace {

/// Marsaglia and Tsang's ziggurat: the normal density is covered by layers of equal area, and 98.5%
/// of the points in them lie where no evaluation of it is needed.
class Ziggurat {
 public:
  Ziggurat() {
    widths_[0] = kLayerArea / density(kTailStart);
    widths_[1] = kTailStart;
    for (size_t i = 2; i < kLayers; ++i) {
      const double below = widths_[i - 1];
      widths_[i] = std::sqrt(-2 * std::log(kLayerArea / below + density(below)));
    }
    for (size_t i = 0; i <= kLayers; ++i) heights_[i] = density(widths_[i]);
  }

  double draw(RandomStream& stream) const {
    for (;;) {
      const uint64_t bits = stream.bits();
      const size_t layer = bits % kLayers;
      const double across = static_cast<double>(static_cast<int64_t>(bits) >> 11) * 0x1p-52;
      const double x = across * widths_[layer];
      if (std::abs(x) < widths_[layer + 1]) [[likely]]
        return x;
      if (layer == 0) return std::copysign(draw_tail(RandomStream(stream.bits())), x);
      if (is_under_density(x, layer, stream.uniform())) return x;
    }
  }

 private:
  static constexpr size_t kLayers = 256;
  static constexpr double kTailStart = 3.6541528853610088;
  static constexpr double kLayerArea = 0.004928673233974658;

  static double density(double x) { return std::exp(-x * x / 2); }

  bool is_under_density(double x, size_t layer, double up) const {
    return heights_[layer] + up * (heights_[layer + 1] - heights_[layer]) < density(x);
  }

  static double draw_tail(RandomStream stream) {
    for (;;) {
      const double excess = -std::log(1 - stream.uniform()) / kTailStart;
      if (-2 * std::log(1 - stream.uniform()) > excess * excess) return kTailStart + excess;
    }
  }

  /// From the bottom up. The lowest layer stands for the tail too.
  std::array<double, kLayers + 1> widths_{};
  std::array<double, kLayers + 1> heights_{};
};

template <typename T>
void fill(RandomStream& stream, std::span<T> values, double mean, double deviation) {
  static const Ziggurat kZiggurat;
  RandomStream own(stream.bits());  // Local, so that it stays in a register.
  for (T& value : values) value = static_cast<T>(mean + deviation * kZiggurat.draw(own));
}

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

void RandomStream::fill_normal(std::span<float> values, double mean, double deviation) {
  fill(*this, values, mean, deviation);
}

void RandomStream::fill_normal(std::span<double> values, double mean, double deviation) {
  fill(*this, values, mean, deviation);
}

// Scrambled, or one seed's second run would be the next seed's first.
RandomSource::RandomSource(std::optional<uint64_t> seed)
    : next_(RandomStream(seed ? *seed : fresh_seed()).bits()) {}

}  // namespace pellucid
