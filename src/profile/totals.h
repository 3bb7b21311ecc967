#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "profile/run_record.h"

namespace pellucid {

/// Time and calls summed over runs. The first run is kept apart, since it pays for cold caches.
struct Timing {
  Tick first = 0;
  /// The sum over all later runs.
  Tick later = 0;
  int64_t calls = 0;

  Tick total() const { return first + later; }
};

struct NodeTotal {
  /// As it was when first run.
  StepInfo step;
  /// Self time: that of the steps in its subgraphs is left out.
  Timing timing;
};

struct Totals {
  /// Of whole runs, so `calls` counts the runs.
  Timing runs;
  int64_t first_runs = 0;
  /// Summed over the runs.
  Tick planning = 0;
  Tick packing = 0;
  /// Those two together, and RunRecord::describing.
  Timing preparing;
  Timing describing;
  /// Slowest first.
  std::vector<NodeTotal> nodes;

  /// What the runs took beyond their steps: checking inputs, planning, allocating outputs.
  Timing outside_steps() const;
};

/// Adds up runs in memory that grows with the model, not with the runs or their shapes.
class TotalsCounter {
 public:
  /// Counts the next run as a first run, as the very first one is.
  void expect_first_run() { next_is_first_ = true; }
  bool expects_first_run() const { return next_is_first_; }

  /// `rows`, if given, receives for each span with a step its position in unsorted().nodes.
  void add(const RunRecord& record, std::vector<size_t>* rows = nullptr);
  Totals totals() const;
  /// With the nodes in the order in which they were met.
  const Totals& unsorted() const { return totals_; }

 private:
  /// What stays the same of a step from plan to plan: the row of the step whose subgraph holds it,
  /// its node's index, name, operator and domain, and its kernel and arithmetic.
  using Identity = std::tuple<size_t, int, std::string, std::string, std::string, std::string,
                              std::optional<Arithmetic>>;

  size_t row_of(const StepInfo& step, size_t parent);

  Totals totals_;
  bool next_is_first_ = true;
  std::map<Identity, size_t> rows_;
  /// Spares a warm run from comparing names. Holding the tables keeps the addresses from reuse.
  std::unordered_map<const StepInfo*, size_t> recent_rows_;
  std::unordered_set<std::shared_ptr<const StepTable>> recent_tables_;
  std::vector<size_t> parents_;
};

}  // namespace pellucid
