#include "cpu/packed/byte_filters.h"

#include <algorithm>
#include <limits>

#include "core/numeric/convert.h"
#include "kernels/integer/depthwise.h"

namespace pellucid::cpu {

DepthwiseLanes::DepthwiseLanes(int64_t channels, const kernels::Kernels& kernels)
    : period(channels) {
  const int64_t lanes = kernels.lanes;
  const int64_t vector = 4 * lanes;
  // Until the period's last vector wastes next to nothing.
  while (32 * (round_up(period, vector) - period) > period) period *= 2;
  strips = ceil_div(period, vector);
  channel_of.resize(strips * vector);
  for (int64_t i = 0; i < strips * vector; ++i) {
    const int64_t byte = i % vector;
    channel_of[i - byte + byte % 16 / 4 * lanes + byte / 16 * 4 + byte % 4] =
        static_cast<int32_t>(i % channels);
  }
}

std::vector<int16_t> ByteDepthwiseFilters::centered(const Tensor& plain) const {
  const Tensor wide = convert(plain, ElementType::kInt16);
  std::vector<int16_t> weights(wide.values<int16_t>().begin(), wide.values<int16_t>().end());
  if (!zero_points.is_present()) return weights;
  const int64_t run = plain.size() / zero_points.tensor.size();
  for (auto weight = weights.begin(); const int64_t zero : to_integers(zero_points.tensor)) {
    for (int64_t i = 0; i < run; ++i, ++weight) *weight = static_cast<int16_t>(*weight - zero);
  }
  return weights;
}

Tensor ByteDepthwiseFilters::pack(const Tensor& plain, const Target& target) const {
  const int64_t taps = target.kernels.byte_depthwise->step_taps;
  const int64_t width = plain.size() / plain.shape().front() / height;
  const int64_t layer_steps = ceil_div(width, taps);
  const DepthwiseLanes lanes(plain.shape().front(), target.kernels);
  const int64_t vector = std::ssize(lanes.channel_of) / lanes.strips;
  const std::vector<int16_t> weights = centered(plain);

  const auto pack_as = [&]<typename T>(T, ElementType type) {
    constexpr int kMost = std::numeric_limits<T>::max();
    constexpr int kLeast = -kMost - 1;
    int64_t layers = 1;
    for (const int weight : weights) {
      while (weight < layers * kLeast || weight > layers * kMost) ++layers;
    }
    const int64_t steps = layers * layer_steps;
    Tensor form = target.memory.allocate({lanes.strips, steps, height, vector, taps}, type);
    const std::span<T> packed = form.values<T>();
    std::ranges::fill(packed, 0);
    for (int64_t lane = 0; const int32_t channel : lanes.channel_of) {
      for (int64_t tap = 0; tap < height * width; ++tap) {
        const int64_t x = tap % width;
        int64_t step = lane / vector * steps + x / taps;
        for (int rest = weights[channel * height * width + tap]; rest != 0; step += layer_steps) {
          const int part = std::clamp(rest, kLeast, kMost);
          packed[((step * height + tap / width) * vector + lane % vector) * taps + x % taps] =
              static_cast<T>(part);
          rest -= part;
        }
      }
      ++lane;
    }
    return form;
  };
  return taps == 4 ? pack_as(int8_t{}, ElementType::kInt8)
                   : pack_as(int16_t{}, ElementType::kInt16);
}

}  // namespace pellucid::cpu
