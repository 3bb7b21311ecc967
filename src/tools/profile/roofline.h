#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "profile/run_record.h"

namespace pellucid {

/// How fast the threads together read data of some size again and again.
struct MemoryLevel {
  /// "L1", "L2", "L3" or "memory".
  std::string name;
  /// The most data that it holds for those threads. SIZE_MAX for main memory.
  size_t capacity = 0;
  double gbps = 0;
};

/// What a machine can do with some number of threads.
struct MachineLimits {
  int threads = 0;
  /// In float32.
  double gflops = 0;
  /// Smallest first. The last is main memory.
  std::vector<MemoryLevel> levels;

  /// The smallest level that holds `bytes`.
  const MemoryLevel& level_for(size_t bytes) const;
};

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
