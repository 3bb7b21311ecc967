#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "profile/run_record.h"
#include "tools/run/machine_limits.h"

namespace pellucid {

enum class Bound { kCompute, kMemory };

/// A step's measured rates against the limits.
struct Roofline {
  /// By the direct method's arithmetic, so Winograd's may pass the machine's limit.
  double gflops = 0;
  double executed_gflops = 0;
  double gbps = 0;
  /// Which of the two takes longer at its limit.
  Bound bound = Bound::kCompute;
  /// The name of the level that takes longest to deliver its share of the data.
  std::string level;
  /// The nanoseconds of one call at that limit.
  double least_time = 0;
  /// `least_time` over the measured time: 1 is on the roof.
  double efficiency = 0;
};

/// Judges a step that takes `nanoseconds` a call. Its inputs and outputs are taken to come from the
/// smallest level that holds them. Its weights come from the one that holds `run_weight_bytes`,
/// since all the others are read between two of its calls. None if there is nothing to judge.
std::optional<Roofline> roofline_of(const StepInfo& step, double nanoseconds,
                                    const MachineLimits& limits, size_t run_weight_bytes);

}  // namespace pellucid
