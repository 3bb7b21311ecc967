#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

namespace pellucid {

/// The SplitMix64 generator: a counter, of which each value is scrambled. Not for secrets.
class RandomStream {
 public:
  explicit RandomStream(uint64_t state) : state_(state) {}

  uint64_t bits() {
    uint64_t value = state_ += 0x9E3779B97F4A7C15;
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
  }

  /// In [0, 1).
  double uniform() { return static_cast<double>(static_cast<int64_t>(bits() >> 11)) * 0x1p-53; }

  void fill_normal(std::span<float> values, double mean, double deviation);
  void fill_normal(std::span<double> values, double mean, double deviation);

 private:
  uint64_t state_;
};

/// Gives each run of a node a stream of its own, so that concurrent runs share only a counter.
class RandomSource {
 public:
  /// Without a seed, each source is different.
  explicit RandomSource(std::optional<uint64_t> seed);

  RandomStream next_stream() { return RandomStream(RandomStream(next_++).bits()); }

 private:
  std::atomic<uint64_t> next_;
};

}  // namespace pellucid
