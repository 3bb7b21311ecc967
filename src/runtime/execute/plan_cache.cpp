#include "runtime/execute/plan_cache.h"

#include <iterator>

#include "runtime/describe/step_descriptions.h"

namespace pellucid {
namespace {

/// Results do not count: a graph with many breaks hands the same values on at each.
size_t load_of(const CachedPlan& cached) {
  return cached.plan().fragments.size() - cached.plan().results.size() + 1;
}

}  // namespace

const std::shared_ptr<const StepTable>& CachedPlan::step_table(bool in_subgraph, Tick& time) const {
  std::call_once(described_, [&] {
    const Tick start = now();
    const Outline outline = outline_of(*plan_);
    table_ = std::make_shared<const StepTable>(describe_steps(outline, in_subgraph));
    for (const Step& step : outline.steps) step_ends_.push_back(step.actions_end);
    time += now() - start;
  });
  return table_;
}

std::shared_ptr<const CachedPlan> PlanCache::find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
  return found->second->second;
}

std::shared_ptr<const CachedPlan> PlanCache::insert(const Key& key,
                                                    std::shared_ptr<const Plan> plan,
                                                    GraphBreak graph_break) {
  Entries dropped;  // Freed after the lock, which runs that have their plans wait for.
  const std::lock_guard lock(mutex_);
  if (const auto found = index_.find(key); found != index_.end()) return found->second->second;
  auto cached =
      std::make_shared<const CachedPlan>(std::move(plan), std::move(graph_break), ++last_id_);
  newest_first_.emplace_front(key, cached);
  index_[key] = newest_first_.begin();
  load_ += load_of(*cached);
  while (load_ > capacity_ && newest_first_.size() > 1) {
    load_ -= load_of(*newest_first_.back().second);
    index_.erase(newest_first_.back().first);
    dropped.splice(dropped.end(), newest_first_, std::prev(newest_first_.end()));
  }
  return cached;
}

}  // namespace pellucid
