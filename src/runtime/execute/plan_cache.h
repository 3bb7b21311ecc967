#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "profile/run_record.h"
#include "runtime/execute/graph_break.h"
#include "runtime/link/plan.h"

namespace pellucid {

class CachedPlan {
 public:
  CachedPlan(std::shared_ptr<const Plan> plan, GraphBreak graph_break, int64_t id)
      : plan_(std::move(plan)), graph_break_(std::move(graph_break)), id_(id) {}

  const Plan& plan() const { return *plan_; }
  /// For a plan that has a `resume`.
  const GraphBreak& graph_break() const { return graph_break_; }
  /// Unique within the cache. The plans that follow a graph break have it in their keys.
  int64_t id() const { return id_; }
  /// Made when a profiled run first needs it. See describe_steps().
  /// Adds to `time` what making it takes.
  const std::shared_ptr<const StepTable>& step_table(bool in_subgraph, Tick& time) const;
  /// After that: where the actions of each step end.
  std::span<const size_t> step_ends() const { return step_ends_; }

 private:
  std::shared_ptr<const Plan> plan_;
  GraphBreak graph_break_;
  int64_t id_;
  mutable std::once_flag described_;
  mutable std::shared_ptr<const StepTable> table_;
  mutable std::vector<size_t> step_ends_;
};

/// The most recently used plans. Thread-safe.
class PlanCache {
 public:
  using Key = std::vector<int64_t>;

  /// `capacity` is in nodes, so that a graph with many breaks still fits whole.
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<const CachedPlan> find(const Key& key);
  /// Returns the plan that the cache has under `key` afterwards: another thread may have been
  /// first.
  std::shared_ptr<const CachedPlan> insert(const Key& key, std::shared_ptr<const Plan> plan,
                                           GraphBreak graph_break = {});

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
