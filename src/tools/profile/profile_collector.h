#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "profile/run_record.h"
#include "profile/totals.h"
#include "tools/profile/profile.h"

namespace pellucid {

/// Makes a Profile of a stream of complete runs, in memory that does not grow with their number.
class ProfileCollector {
 public:
  /// The next run is a first run again, as at the start of another worker's trace.
  void begin_source() { totals_.expect_first_run(); }

  /// A step is the same node from run to run if its name, index, operator, domain, kernel and
  /// enclosing step are. That is quickest when runs share their tables. Spans without a step may be
  /// left out.
  void add_run(const RunRecord& record);

  /// What the runs so far spent on making plans, and on packing weights.
  Tick planning() const { return totals_.unsorted().planning; }
  Tick packing() const { return totals_.unsorted().packing; }

  /// Fills `runs`, `first_runs`, `outside_steps`, `nodes` and `typical_run`, and `memory` if the
  /// steps tell of it. The rest is for the caller.
  Profile profile() const;

 private:
  /// A uniform random sample of a stream of times.
  struct Sample {
    std::vector<float> times;
    int64_t seen = 0;
    /// The sum of a node's calls in the run that is being added.
    std::optional<Tick> pending;
  };
  /// Summed over a node's calls, whose shapes may differ.
  struct Work {
    double flops = 0;
    double executed_flops = 0;
    double bytes = 0;
    double weight_bytes = 0;
  };
  /// A run that may turn out to be the typical one.
  struct Candidate {
    RunRecord record;
    /// By span.
    std::vector<size_t> rows;
  };

  void add_work(const RunRecord& record);
  /// With the FLOPs and bytes of its mean call.
  StepInfo mean_step(size_t row) const;
  void add_to_samples(const RunRecord& record);
  /// Also gives what describes each of its steps.
  static TypicalRun course_of(const Candidate& run, std::span<const size_t> node_of,
                              std::vector<const StepInfo*>& steps);
  /// Where the `seen`th item of a stream goes in a sample of `size`. Past its end: nowhere.
  size_t place_in_sample(int64_t seen, size_t size);
  void add_to(Sample& sample, Tick time);

  TotalsCounter totals_;
  Sample runs_;
  Sample outside_steps_;
  /// By row of the totals.
  std::vector<Sample> nodes_;
  std::vector<Work> work_;
  std::vector<Candidate> candidates_;
  /// The run with the step during which most was alive.
  Candidate fullest_;
  size_t most_live_bytes_ = 0;
  /// By span of the run that is being added.
  std::vector<size_t> rows_;
  bool has_later_runs_ = false;
  uint64_t random_ = 0;
};

}  // namespace pellucid
