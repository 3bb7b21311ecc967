#include "cpu/packed/winograd_filters.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/numeric/exact_sums.h"
#include "cpu/packed/float_panels.h"
#include "kernels/integer/quantized.h"

namespace pellucid::cpu {
namespace {

constexpr int64_t kTaps = 9;
/// With the kernel's limit on inputs, this keeps the transforms from overflowing.
constexpr float kLargestWeight = 1e6F;
/// Channels that the filters all but ignore still count this much beside the heaviest.
constexpr float kChannelRange = 0x1p20F;

/// Whether the filter all but ignores many of the channels that count for the others. Large values
/// in those would hide a bright spot in the rest from the kernel's guard.
bool is_sparse(std::span<const float> filter, float largest, std::span<const float> weights) {
  const auto counts = [&](float weight) { return std::abs(weight) > largest / kChannelRange; };
  size_t ignored = 0;
  for (size_t c = 0; c < weights.size(); ++c) {
    const bool is_heavy = weights[c] > std::sqrt(kChannelRange);
    if (is_heavy && std::ranges::none_of(filter.subspan(c * kTaps, kTaps), counts)) ++ignored;
  }
  return ignored > weights.size() / 8;
}

/// With weights of one sign nothing cancels, so the direct method is right to the last digits.
bool needs_direct_method(std::span<const float> filter, std::span<const float> weights,
                         const kernels::Kernels& kernels) {
  const auto [least, most] = kernels.quantized->extremes(filter.data(), std::ssize(filter), {});
  const float largest = std::max(-least, most);
  return largest > 0 &&
         (least == 0 || most == 0 || has_exact_sums(filter) || is_sparse(filter, largest, weights));
}

/// Empty for filters that need the direct method.
std::vector<float> channel_weights(const Tensor& filters, const kernels::Kernels& kernels) {
  const int64_t depth = filters.shape()[1] * kTaps;
  std::vector<float> sizes(depth);
  std::vector<float> largest(depth);
  const std::span<const float> all = filters.values<float>();
  for (int64_t start = 0; start < filters.size(); start += depth) {
    kernels.unary({kernels::Unary::kAbs}, {&all[start]}, {sizes.data(), 0, 1, depth});
    kernels.binary(kernels::Binary::kMax, {sizes.data()}, {largest.data()},
                   {largest.data(), 0, 1, depth});
  }
  if (!std::ranges::all_of(largest, [](float size) { return size <= kLargestWeight; })) return {};

  std::vector<float> weights(filters.shape()[1]);
  kernels.reduce_rows(kernels::Reduction::kMax, {largest.data(), kTaps}, std::ssize(weights), kTaps,
                      1, weights.data());
  const float heaviest = std::ranges::max(weights);
  if (heaviest == 0) return {};
  for (float& weight : weights) weight = std::max(1.0F, weight / heaviest * kChannelRange);
  for (int64_t start = 0; start < filters.size(); start += depth) {
    if (needs_direct_method(all.subspan(start, depth), weights, kernels)) return {};
  }
  return weights;
}

}  // namespace

Tensor WinogradFilters::pack(const Tensor& plain, const Target& target) const {
  const kernels::Kernels& kernels = target.kernels;
  const int64_t channels = plain.shape()[1];
  const Matrices matrices{.columns = plain.shape()[0],
                          .column_stride = channels * kTaps,
                          .run = channels,
                          .run_stride = kTaps,
                          .taps = kTaps,
                          .tap_stride = 1};
  const Panels panels(kernels, matrices.columns);
  Tensor result =
      target.memory.allocate({matrices_of(*winograd), channels, panels.padded_columns()});
  const Threads& threads = target.builder.options().threads;
  const int64_t room = matrices.depth() * kernels.last_panel_columns;
  std::vector<float> scratch(threads.count() * room);
  const float* from = plain.values<float>().data();
  float* to = result.values<float>().data();
  threads.for_each(panels.count(), [&](int64_t panel, int thread_id) {
    float* taps = &scratch[thread_id * room];
    pack_panel(kernels, matrices, panel, from, taps);
    const int64_t width = panels.padded_width(panel);
    winograd->weights(taps, channels * width, to + panels.start(panel) * channels,
                      channels * panels.padded_columns());
  });
  return result;
}

Tensor WinogradChannelWeights::pack(const Tensor& plain, const Target& target) const {
  const std::vector<float> weights = channel_weights(plain, target.kernels);
  return Tensor::of({std::ssize(weights)}, weights);
}

}  // namespace pellucid::cpu
