#pragma once

#include <functional>

#include "profile/run_record.h"
#include "tools/run/statistics.h"

namespace pellucid {

using Work = std::function<void()>;

/// Enough for median_interval().
inline constexpr int kFewestRuns = 8;

/// Never 0.
Tick time_of(const Work& work);

/// As many as take about half a second, within bounds.
int runs_in_budget(Tick each);

struct PairedTiming {
  /// The time of the work over that of the baseline.
  Ratio ratio;
  /// The work's median, in nanoseconds.
  double time = 0;
};

/// Both go first equally often, so that neither gains from the caches that the other leaves.
PairedTiming time_in_turns(const Work& work, const Work& baseline);

}  // namespace pellucid
