#include "tools/profile/roofline.h"

#include <algorithm>

namespace pellucid {

std::optional<Roofline> roofline_of(const StepInfo& step, double nanoseconds,
                                    const MachineLimits& limits, size_t run_weight_bytes) {
  if (nanoseconds <= 0 || (step.bytes == 0 && step.executed_flops == 0)) return std::nullopt;
  const size_t activation_bytes = step.bytes - step.weight_bytes;
  const MemoryLevel& near = limits.level_for(activation_bytes);
  const MemoryLevel& far = limits.level_for(std::max(run_weight_bytes, step.bytes));

  // A billion a second is one a nanosecond.
  const double computing =
      static_cast<double>(step.executed_flops) / limits.gflops_in(step.arithmetic);
  const double activations = static_cast<double>(activation_bytes) / near.gbps;
  const double weights = static_cast<double>(step.weight_bytes) / far.gbps;
  const double least_time = std::max(computing, activations + weights);
  return Roofline{.gflops = static_cast<double>(step.flops) / nanoseconds,
                  .executed_gflops = static_cast<double>(step.executed_flops) / nanoseconds,
                  .gbps = static_cast<double>(step.bytes) / nanoseconds,
                  .bound = computing >= activations + weights ? Bound::kCompute : Bound::kMemory,
                  .level = weights > activations ? far.name : near.name,
                  .least_time = least_time,
                  .efficiency = least_time / nanoseconds};
}

}  // namespace pellucid
