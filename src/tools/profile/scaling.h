#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/run/setup.h"

namespace pellucid {

inline constexpr int kUsualScalingRuns = 7;

/// A step of the main graph at some number of threads. Times are medians, in nanoseconds.
struct StepScaling {
  StepInfo step;
  /// Its parallel loops, and the tasks of the one that takes longest.
  int64_t loops = 0;
  int64_t tasks = 0;
  /// On one thread. 0 for a step that one thread does without.
  double alone = 0;
  double predicted = 0;
  /// Beyond an equal share of `alone`.
  double lost = 0;
};

struct ThreadScaling {
  int threads = 0;
  /// Of a run, if the machine has the cores.
  std::optional<double> measured_time;
  std::optional<double> measured_speedup;
  double predicted_speedup = 1;
  /// Those that lose most come first. Empty for one thread.
  std::vector<StepScaling> steps;
};

struct Scaling {
  Setup setup;
  /// By their number of threads, from 1.
  std::vector<ThreadScaling> counts;
};

/// Measures the speed-up that this machine's cores give, and predicts it for those and for more.
/// For that, one thread does the tasks that many would share, and their times are scheduled.
Scaling analyze_scaling(const ModelRequest& request, int runs = kUsualScalingRuns);

}  // namespace pellucid
