#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "profile/run_record.h"
#include "tools/profile/roofline.h"
#include "tools/run/setup.h"

namespace pellucid {

/// How long something took, in nanoseconds. The typical figures are for one run and leave out the
/// first, which pays for planning and cold caches, unless it is the only one.
struct Times {
  /// Exact, over all runs, the first included.
  int64_t calls = 0;
  Tick total = 0;
  /// The first run; with several traces, the mean of their first runs.
  double first = 0;
  /// Exact. Means add up: the nodes' and `outside_steps` give that of the whole run.
  double mean = 0;
  /// Over the runs in which it was called, or a random sample of them when they are many.
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;

  /// Half the distance between the quartiles, as a share of the median.
  double spread() const { return median > 0 ? (upper_quartile - lower_quartile) / 2 / median : 0; }
};

struct NodeProfile {
  /// Its names, kernel and shapes when first run, and the FLOPs and bytes of its mean call.
  StepInfo step;
  /// Self time: that of the steps in its subgraphs is left out.
  Times times;
  /// Absent without limits, and for a step that neither computes nor moves anything.
  std::optional<Roofline> roofline;
};

/// The nodes of one operator, one precision or one module.
struct GroupProfile {
  /// The operator's type, the precision's name or the module's scope.
  std::string name;
  std::string domain;
  /// Its median and quartiles are the sums of its nodes'.
  Times times;
  /// In a mean run.
  double flops = 0;
  double executed_flops = 0;
  double bytes = 0;
  /// The nanoseconds that its nodes would take at their limits. 0 without limits.
  double least_time = 0;
  /// Whether it has a share of a step that it has in common with other operators.
  bool is_estimate = false;
};

/// The run whose time is nearest to the median.
struct TypicalRun {
  struct Step {
    /// A position in Profile::nodes.
    size_t node = 0;
    /// From the start of the run.
    Tick start = 0;
    Tick end = 0;
    /// 0 in the main graph; one more inside each subgraph.
    int depth = 0;
    /// The inputs, activations and scratch that are alive meanwhile. 0 in a trace.
    size_t live_bytes = 0;
  };

  Tick duration = 0;
  /// In order of their starts, so a step comes before those of its subgraph.
  std::vector<Step> steps;
};

/// The memory of the typical run. Its course is in the run's steps.
struct MemoryUse {
  size_t peak_bytes = 0;
  /// A position in TypicalRun::steps.
  size_t peak_step = 0;
  /// Largest first. They add up to `peak_bytes`.
  std::vector<LiveTensor> alive_at_peak;
  /// The constants that the steps read, in the form in which they read them.
  size_t weight_bytes = 0;
  /// The peak of the run that needed most, where shapes differ.
  size_t highest_peak_bytes = 0;
};

/// A part of the time before the first result. The parts do not overlap.
struct LoadTime {
  std::string name;
  Tick duration = 0;
};

/// What every report of a profile is made from, whether a model ran or traces were read.
struct Profile {
  /// The model's path, or those of the traces.
  std::vector<std::string> sources;
  /// Absent for traces.
  std::optional<Setup> setup;
  std::optional<MachineLimits> limits;
  std::optional<MemoryUse> memory;
  /// The trace that was written, if any.
  std::optional<std::string> trace;

  /// Of whole runs, so `calls` counts the complete runs.
  Times runs;
  /// How many of them were a first run: one for each source.
  int64_t first_runs = 0;
  /// What the runs took beyond their steps: checking inputs, planning, allocating outputs.
  Times outside_steps;
  /// Parts of that, without medians: making plans and packing weights for them, and describing them
  /// for the profile.
  Times planning;
  Times describing;
  /// Slowest first, by their means.
  std::vector<NodeProfile> nodes;
  TypicalRun typical_run;
  /// In the order in which they happen.
  std::vector<LoadTime> load;
  std::vector<std::string> warnings;

  /// Whether the runs had the user's samples, whose shapes may differ.
  bool has_traffic() const { return setup && !setup->samples.empty(); }
  bool has_later_runs() const { return runs.calls > first_runs; }
  /// Whether any step ran on a GPU.
  bool uses_device() const;

  /// Slowest first. Operators of one name in different domains stay apart. A step counts for its
  /// parts, if it has any.
  std::vector<GroupProfile> operators() const;
  /// Slowest first, by the name of their arithmetic. Steps that have none are in "".
  std::vector<GroupProfile> precisions() const;
  /// Whether any step multiplies in another arithmetic than float32.
  bool has_narrow_steps() const;
  /// Slowest first, by the first `depth` parts of the nodes' scopes: "/layer1/0/conv1/Conv" is in
  /// "/layer1/0" at depth 2. Nodes without a scope are in "".
  std::vector<GroupProfile> modules(int depth) const;
};

}  // namespace pellucid
