#include "cpu/packed/byte_filters.h"

#include <algorithm>
#include <cstring>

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
  const kernels::ByteDepthwiseKernel& kernel = *target.kernels.byte_depthwise;
  const int64_t channels = plain.shape().front();
  const int64_t width = plain.shape().back();
  const int64_t height = plain.size() / channels / width;
  const int64_t steps = ceil_div(width, kernel.step_taps);
  const DepthwiseLanes lanes(channels, target.kernels);
  const int64_t vector = std::ssize(lanes.channel_of) / lanes.strips;
  const std::vector<int16_t> weights = centered(plain);

  const bool holds_bytes = kernel.step_bytes == vector * kernel.step_taps;
  const int least = holds_bytes ? INT8_MIN : INT16_MIN;
  const int most = holds_bytes ? INT8_MAX : INT16_MAX;
  int64_t layers = 1;
  for (const int weight : weights) {
    while (weight < layers * least || weight > layers * most) ++layers;
  }
  Tensor form = target.memory.allocate({lanes.strips, layers, height, steps, kernel.step_bytes},
                                       ElementType::kUint8);
  std::memset(form.data(), 0, form.byte_size());
  for (int64_t lane = 0; lane < std::ssize(lanes.channel_of); ++lane) {
    const int16_t* weight = &weights[lanes.channel_of[lane] * height * width];
    for (int64_t tap = 0; tap < height * width; ++tap) {
      const int64_t x = tap % width;
      int rest = weight[tap];
      for (int64_t layer = 0; rest != 0; ++layer) {
        const int64_t row = (lane / vector * layers + layer) * height + tap / width;
        const int64_t step = row * steps + x / kernel.step_taps;
        const int64_t at =
            (step * vector + lane % vector) * kernel.step_taps + x % kernel.step_taps;
        const int part = std::clamp(rest, least, most);
        if (holds_bytes) {
          reinterpret_cast<int8_t*>(form.data())[at] = static_cast<int8_t>(part);
        } else {
          reinterpret_cast<int16_t*>(form.data())[at] = static_cast<int16_t>(part);
        }
        rest -= part;
      }
    }
  }
  return form;
}

}  // namespace pellucid::cpu
