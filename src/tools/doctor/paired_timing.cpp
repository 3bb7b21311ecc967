#include "tools/doctor/paired_timing.h"

#include <algorithm>
#include <vector>

#include "tools/bench/bench_models.h"

namespace pellucid {

Tick time_of(const Work& work) {
  const Tick start = now();
  work();
  return std::max<Tick>(now() - start, 1);
}

int runs_in_budget(Tick each) {
  constexpr Tick kTimingBudget = 500'000'000;
  constexpr Tick kMostRuns = 200;
  return static_cast<int>(std::clamp<Tick>(kTimingBudget / each, kFewestRuns, kMostRuns));
}

PairedTiming time_in_turns(const Work& work, const Work& baseline) {
  work();
  baseline();
  const int pairs = runs_in_budget(time_of(work) + time_of(baseline));
  std::vector<double> times;
  std::vector<double> baseline_times;
  for (int pair = 0; pair < pairs; ++pair) {
    if (pair % 2 == 0) times.push_back(static_cast<double>(time_of(work)));
    baseline_times.push_back(static_cast<double>(time_of(baseline)));
    if (pair % 2 == 1) times.push_back(static_cast<double>(time_of(work)));
  }
  return {paired_ratio(times, baseline_times, static_cast<double>(clock_resolution())),
          quantile(times, 0.5)};
}

}  // namespace pellucid
