#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

#include "profile/run_record.h"
#include "profile/totals.h"

namespace pellucid {

/// Work done once for a session: model_loading_uri, model_loading_array, session_initialization.
struct Phase {
  std::string name;
  Tick start = 0;
  Tick end = 0;
  int64_t thread = 0;
};

/// The events that a profiler has kept.
struct Timeline {
  struct Run {
    Tick start = 0;
    Tick end = 0;
    int64_t thread = 0;
    std::vector<Span> spans;
    Tick planning = 0;
    Tick packing = 0;
  };

  /// The moment from which a trace counts.
  Tick origin = 0;
  std::vector<Phase> phases;
  /// The first runs to end, each whole. A run's position is its number.
  std::vector<Run> runs;
  /// The events of all later runs.
  int64_t dropped_events = 0;
  /// Keeps alive what the spans point to.
  std::unordered_set<std::shared_ptr<const StepTable>> tables;
};

/// Bounds on a timeline's memory.
struct TimelineLimits {
  size_t events = 1'000'000;
  /// Each new set of input shapes brings new step descriptions, which are far larger than events.
  size_t step_descriptions = 250'000;
};

/// Collects the runs of a session, and formats nothing. Any thread may call it.
class Profiler {
 public:
  explicit Profiler(Tick origin, TimelineLimits limits = {});

  void add_phase(std::string name, Tick start, Tick end);
  /// Call it on the thread that made the run.
  void add_run(RunRecord record);
  /// Shows `listener` each run from now on, one at a time. It must not call the profiler.
  void listen(std::function<void(const RunRecord&)> listener);

  std::vector<Phase> phases() const;
  /// Covers every run, also those that the timeline had no room for.
  Totals totals() const;
  Timeline timeline() const;
  int64_t dropped_events() const;

 private:
  /// False if there is none, and then `record` is untouched.
  bool keep_if_room(RunRecord& record, int64_t thread);
  /// Runs in the timeline are added up only on demand, since that would cost more than timing them.
  void count_kept_runs() const;

  mutable std::mutex mutex_;
  TimelineLimits limits_;
  mutable TotalsCounter totals_;
  mutable size_t counted_runs_ = 0;
  std::function<void(const RunRecord&)> listener_;
  Timeline timeline_;
  size_t events_ = 0;
  size_t step_descriptions_ = 0;
};

}  // namespace pellucid
