#include "runtime/plan/plan_cache.h"

#include "runtime/plan/step_descriptions.h"

namespace pellucid {
namespace {

size_t load_of(const CachedPlan& cached) { return cached.plan().steps.size() + 1; }

}  // namespace

const std::shared_ptr<const StepTable>& CachedPlan::step_table(bool in_subgraph) const {
  std::call_once(described_, [&] {
    table_ = std::make_shared<const StepTable>(describe_steps(plan_, in_subgraph));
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

std::shared_ptr<const CachedPlan> PlanCache::insert(const Key& key, Plan plan,
                                                    GraphBreak graph_break, Reservation tables) {
  const std::lock_guard lock(mutex_);
  auto cached = std::make_shared<const CachedPlan>(std::move(plan), std::move(graph_break),
                                                   std::move(tables), ++last_id_);
  newest_first_.emplace_front(key, cached);
  index_[key] = newest_first_.begin();
  load_ += load_of(*cached);
  while (load_ > capacity_ && newest_first_.size() > 1) {
    load_ -= load_of(*newest_first_.back().second);
    index_.erase(newest_first_.back().first);
    newest_first_.pop_back();
  }
  return cached;
}

}  // namespace pellucid
