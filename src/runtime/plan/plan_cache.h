#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/system/memory_budget.h"
#include "profile/run_record.h"
#include "runtime/plan/graph_break.h"
#include "runtime/plan/plan.h"

namespace pellucid {

class CachedPlan {
 public:
  CachedPlan(Plan plan, GraphBreak graph_break, Reservation tables, int64_t id)
      : plan_(std::move(plan)),
        graph_break_(std::move(graph_break)),
        tables_(std::move(tables)),
        id_(id) {}

  const Plan& plan() const { return plan_; }
  /// For a plan that has a `resume`.
  const GraphBreak& graph_break() const { return graph_break_; }
  /// Unique within the cache. The plans that follow a graph break have it in their keys.
  int64_t id() const { return id_; }
  /// Made when a profiled run first needs it. See describe_steps().
  const std::shared_ptr<const StepTable>& step_table(bool in_subgraph) const;

 private:
  Plan plan_;
  GraphBreak graph_break_;
  /// For the large tables in the plan's actions.
  Reservation tables_;
  int64_t id_;
  mutable std::once_flag described_;
  mutable std::shared_ptr<const StepTable> table_;
};

/// The most recently used plans. Thread-safe.
class PlanCache {
 public:
  using Key = std::vector<int64_t>;

  /// `capacity` is in steps, so that a graph with many breaks still fits whole.
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<const CachedPlan> find(const Key& key);
  std::shared_ptr<const CachedPlan> insert(const Key& key, Plan plan, GraphBreak graph_break = {},
                                           Reservation tables = {});

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<const CachedPlan>>>;

  std::mutex mutex_;
  Entries newest_first_;
  std::map<Key, Entries::iterator> index_;
  size_t capacity_;
  size_t load_ = 0;
  int64_t last_id_ = 0;
};

}  // namespace pellucid
