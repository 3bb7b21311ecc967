#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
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
  Timing& operator+=(const Timing& other);
};

struct NodeTotal {
  /// As it was when first run.
  StepInfo step;
  /// Self time: that of the steps in its subgraphs is left out.
  Timing timing;
};

struct OperatorTotal {
  std::string op_type;
  std::string domain;
  Timing timing;
};

struct Totals {
  /// Of whole runs, so `calls` counts the runs.
  Timing runs;
  /// Slowest first.
  std::vector<NodeTotal> nodes;

  /// Slowest first.
  std::vector<OperatorTotal> operators() const;
  /// What the runs took beyond their steps: checking inputs, planning, allocating outputs.
  Timing outside_steps() const;
};

/// Adds up runs in memory that grows with the model, not with the runs or their shapes.
class TotalsCounter {
 public:
  void add(const RunRecord& record);
  Totals totals() const;

 private:
  /// What stays the same of a step from plan to plan: the row of the step whose subgraph holds it,
  /// its node's index, name, operator and domain, and its kernel.
  using Identity = std::tuple<size_t, int, std::string, std::string, std::string, std::string>;

  size_t row_of(const StepInfo& step, size_t parent);

  Totals totals_;
  std::map<Identity, size_t> rows_;
  /// Spares a warm run from comparing names. Holding the tables keeps the addresses from reuse.
  std::unordered_map<const StepInfo*, size_t> recent_rows_;
  std::unordered_set<std::shared_ptr<const StepTable>> recent_tables_;
  std::vector<size_t> parents_;
};

}  // namespace pellucid
