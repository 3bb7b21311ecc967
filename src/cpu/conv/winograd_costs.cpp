#include "cpu/conv/winograd_costs.h"

#include <algorithm>

#include "cpu/packed/formats.h"

namespace pellucid::cpu {

/// The weights come from main memory, since a model's other layers evict them, and fetching
/// overlaps most of the work.
double gemm_cycles(const Convolution& convolution, int64_t matrices, int64_t rows,
                   const std::optional<Slicing>& slicing, const Target& target) {
  constexpr double kMultiplyAddsPerCycle = 2;  // Of whole vectors.
  constexpr double kFloatsFetchedPerCycle = 1.25;
  constexpr double kExposed = 0.25;
  const int64_t lanes = target.kernels.lanes;
  const auto weights = static_cast<double>(convolution.input_channels() *
                                           round_up(convolution.group_outputs(), lanes));
  double arithmetic =
      weights * static_cast<double>(rows) / static_cast<double>(lanes) / kMultiplyAddsPerCycle;
  double fetching = static_cast<double>(matrices) * weights / kFloatsFetchedPerCycle;
  if (slicing && slicing->gains()) {
    arithmetic *= slicing->relative_time;
    fetching /= 2;
  }
  return std::max(arithmetic, fetching) + kExposed * std::min(arithmetic, fetching);
}

double direct_cycles(const Convolution& convolution, const Target& target) {
  const int64_t taps = convolution.taps();
  int64_t pixels = images_to_choose_by(convolution);
  for (const WindowAxis& axis : convolution.window) pixels *= axis.output;
  std::optional<Slicing> slicing;
  if (convolution.is_fast) {
    slicing.emplace(offsets_of({{convolution.group_inputs() * taps}, {1}}),
                    convolution.group_outputs(), target.kernels);
  }
  return gemm_cycles(convolution, taps, taps * pixels, slicing, target);
}

std::optional<Tensor> guard_weights(const Convolution& convolution, const Target& target) {
  Tensor weights = packed(convolution.constant_filters(target),
                          WinogradChannelWeights{convolution.groups}, target)
                       .plain();
  if (weights.size() == 0) return std::nullopt;
  return weights;
}

}  // namespace pellucid::cpu
