#include "cpu/packed/winograd_filters.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/numeric/exact_sums.h"
#include "cpu/packed/float_panels.h"
#include "kernels/convolution.h"
#include "kernels/integer/quantized.h"

namespace pellucid::cpu {
namespace {

/// With the kernel's limit on inputs, this keeps the transforms from overflowing.
constexpr float kLargestWeight = 1e6F;
/// Channels that the filters all but ignore still count this much beside the heaviest.
constexpr float kChannelRange = 0x1p20F;

/// Whether the filter all but ignores many of the channels that count for the others. Large values
/// in those would hide a bright spot in the rest from the kernel's guard.
bool is_sparse(std::span<const float> filter, float largest, std::span<const float> weights) {
  const auto counts = [&](float weight) { return std::abs(weight) > largest / kChannelRange; };
  const size_t taps = filter.size() / weights.size();
  size_t ignored = 0;
  for (size_t c = 0; c < weights.size(); ++c) {
    const bool is_heavy = weights[c] > std::sqrt(kChannelRange);
    if (is_heavy && std::ranges::none_of(filter.subspan(c * taps, taps), counts)) ++ignored;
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

/// Of one group, whose filters are `all`. Empty if they need the direct method.
std::vector<float> channel_weights(std::span<const float> all, int64_t channels, int64_t taps,
                                   const kernels::Kernels& kernels) {
  const int64_t depth = channels * taps;
  std::vector<float> sizes(depth);
  std::vector<float> largest(depth);
  for (int64_t start = 0; start < std::ssize(all); start += depth) {
    kernels.unary({kernels::Unary::kAbs}, {&all[start]}, {sizes.data(), 0, 1, depth});
    kernels.binary(kernels::Binary::kMax, {sizes.data()}, {largest.data()},
                   {largest.data(), 0, 1, depth});
  }
  if (!std::ranges::all_of(largest, [](float size) { return size <= kLargestWeight; })) return {};

  std::vector<float> weights(channels);
  kernels.reduce_rows(kernels::Reduction::kMax, {largest.data(), taps}, channels, taps, 1,
                      weights.data());
  const float heaviest = std::ranges::max(weights);
  if (heaviest == 0) return {};
  for (float& weight : weights) weight = std::max(1.0F, weight / heaviest * kChannelRange);
  for (int64_t start = 0; start < std::ssize(all); start += depth) {
    if (needs_direct_method(all.subspan(start, depth), weights, kernels)) return {};
  }
  return weights;
}

}  // namespace

int64_t matrices_of(const kernels::Winograd& winograd) {
  return int64_t{winograd.filter_side} * winograd.filter_side;
}

Tensor WinogradFilters::pack(const Tensor& plain, const Target& target) const {
  constexpr int64_t kTaps = 9;
  const kernels::Kernels& kernels = target.kernels;
  const int64_t channels = plain.shape()[1];
  const Matrices matrices{.columns = plain.shape()[0] / groups,
                          .column_stride = channels * kTaps,
                          .run = channels,
                          .run_stride = kTaps,
                          .taps = kTaps,
                          .tap_stride = 1};
  const Panels panels(kernels, matrices.columns);
  Tensor result =
      target.memory.allocate({groups * matrices_of(*winograd), channels, panels.padded_columns()});
  const Threads& threads = target.builder.options().threads;
  const int64_t room = matrices.depth() * kernels.last_panel_columns;
  std::vector<float> scratch(threads.count() * room);
  const float* from = plain.values<float>().data();
  float* to = result.values<float>().data();
  threads.for_each(groups * panels.count(), [&](int64_t task, int thread_id) {
    const int64_t group = task / panels.count();
    const int64_t panel = task % panels.count();
    float* taps = &scratch[thread_id * room];
    pack_panel(kernels, matrices, panel, from + plain.size() / groups * group, taps);
    winograd->weights(taps, channels * panels.padded_width(panel),
                      to + result.size() / groups * group + panels.start(panel) * channels,
                      channels * panels.padded_columns());
  });
  return result;
}

LinePieces::LinePieces(const kernels::WinogradLine& line, int64_t taps)
    : count(1 + ceil_div(taps - line.taps, kernels::kLineTile)),
      short_matrix((taps - line.taps) % kernels::kLineTile != 0 ? line.filter_side - 1 : -1) {}

Tensor WinogradLineFilters::pack(const Tensor& plain, const Target& target) const {
  const kernels::Kernels& kernels = target.kernels;
  const int64_t channels = plain.shape()[1];
  const int64_t all_taps = plain.size() / plain.shape()[0] / channels;
  const int64_t row = plain.shape().back();
  const int64_t taps = along_rows ? row : all_taps / row;
  const LinePieces pieces(*line, taps);
  // What one tap along the axis weighs.
  const Matrices across{.columns = plain.shape()[0] / groups,
                        .column_stride = channels * all_taps,
                        .run = channels,
                        .run_stride = all_taps,
                        .taps = all_taps / taps,
                        .tap_stride = along_rows ? row : 1};
  const Panels panels(kernels, across.columns);
  const int64_t matrix_size = pieces.count * across.depth() * panels.padded_columns();
  Tensor result = target.memory.allocate({groups, line->filter_side, matrix_size});
  const Threads& threads = target.builder.options().threads;
  const int64_t room =
      (line->taps + line->filter_side) * across.depth() * kernels.last_panel_columns;
  std::vector<float> scratch(threads.count() * room);
  const float* from = plain.values<float>().data();
  float* to = result.values<float>().data();
  threads.for_each(groups * panels.count(), [&](int64_t task, int thread_id) {
    const int64_t group = task / panels.count();
    const int64_t panel = task % panels.count();
    const int64_t size = across.depth() * panels.padded_width(panel);
    float* const before = &scratch[thread_id * room];
    float* const after = before + line->taps * size;
    for (int64_t piece = 0; piece < pieces.count; ++piece) {
      const int64_t first = piece * kernels::kLineTile;
      const int64_t present = std::min<int64_t>(line->taps, taps - first);
      for (int64_t k = 0; k < present; ++k) {
        pack_panel(kernels, across, panel,
                   from + plain.size() / groups * group + (first + k) * (along_rows ? 1 : row),
                   before + k * size);
      }
      std::fill(before + present * size, after, 0.0F);
      line->weights(before, size, after, size);
      for (int64_t matrix = 0; matrix < line->filter_side; ++matrix) {
        const int64_t count = pieces.in_matrix(matrix);
        if (piece == count) continue;
        std::copy_n(after + matrix * size, size,
                    to + (group * line->filter_side + matrix) * matrix_size +
                        panels.start(panel) * count * across.depth() + piece * size);
      }
    }
  });
  return result;
}

Tensor WinogradChannelWeights::pack(const Tensor& plain, const Target& target) const {
  const int64_t channels = plain.shape()[1];
  const int64_t size = plain.size() / groups;
  std::vector<float> weights;
  for (int64_t group = 0; group < groups; ++group) {
    const std::vector<float> some =
        channel_weights(plain.values<float>().subspan(group * size, size), channels,
                        plain.size() / plain.shape()[0] / channels, target.kernels);
    if (some.empty()) return Tensor::of({0}, some);
    weights.insert(weights.end(), some.begin(), some.end());
  }
  return Tensor::of({std::ssize(weights)}, weights);
}

}  // namespace pellucid::cpu
