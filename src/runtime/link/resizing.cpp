#include "runtime/link/resizing.h"

#include <algorithm>

#include "runtime/link/buffer_placing.h"

namespace pellucid {
namespace {

constexpr auto kFirst = [](const auto& pair) { return pair.first; };

bool starts_alike(const Skeleton& skeleton, const PlanStart& start,
                  std::span<const Tensor* const> arguments) {
  const PlanStart& own = skeleton.start;
  return own.requested == start.requested && own.placement == start.placement &&
         own.arguments == start.arguments &&
         std::ranges::equal(own.known, start.known, {}, kFirst, kFirst) &&
         std::ranges::equal(
             std::span(skeleton.entries).subspan(own.known.size()), arguments,
             [](const auto& entry, const Tensor* given) { return !entry == (given == nullptr); });
}

class Resizer {
 public:
  Resizer(const Plan& earlier, FragmentCache& cache, ResizingWork& work)
      : earlier_(earlier),
        skeleton_(*earlier.skeleton),
        cache_(cache),
        work_(work),
        plan_(earlier),
        changed_(skeleton_.names.size()) {
    plan_.replaced.clear();
  }

  void enter(const PlanStart& start, std::span<const Tensor* const> arguments) {
    const size_t known = start.known.size();
    for (size_t i = 0; i < known; ++i) enter(i, cache_.states().of_known(start.known[i].second));
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] == nullptr) continue;
      const Operand& before = plan_.entries[known + i]->forms[0].operand;
      if (before.type == arguments[i]->type() && before.shape == arguments[i]->shape()) continue;
      enter(known + i, cache_.states().of_argument(*arguments[i], start.placement.has_input(i)));
      plan_.buffers[skeleton_.entries[known + i]->buffer].bytes =
          plan_.entries[known + i]->forms[0].bytes;
    }
  }

  /// False if the part's new fragment does not fit in the place of the earlier one.
  bool update(size_t part) {
    const Skeleton::Part& at = skeleton_.parts[part];
    const size_t end = part + 1 < skeleton_.parts.size() ? skeleton_.parts[part + 1].value
                                                         : skeleton_.values.size();
    const auto values = std::span(skeleton_.values).subspan(at.value, end - at.value);
    if (!is_any_changed(values)) return true;

    const Fragment& old = *earlier_.fragments[part];
    std::shared_ptr<const Fragment> fragment = cache_.fragment_for(
        *at.task, {states_of(values, old.before), old.buffers_before}, work_.packing_time);
    work_.fragments.push_back(fragment);
    if (fragment == nullptr || fragment->wiring != old.wiring) return false;
    for (size_t i = 0; i < values.size(); ++i) {
      changed_[values[i]] = fragment->after[i] != old.after[i] ? fragment->after[i].get() : nullptr;
    }
    plan_.place(part, *fragment);
    plan_.replaced.emplace_back(part, std::move(fragment));
    return true;
  }

  /// False if the new sizes let the plan go on past the node.
  bool update_break(const Task& awaited) {
    for (size_t i = 0; i < skeleton_.known_values.size(); ++i) {
      const ValueState* state = changed_[skeleton_.known_values[i]];
      if (state != nullptr) plan_.resume->known[i].second = state->weight;
    }
    if (!is_any_changed(skeleton_.awaited_values)) return true;
    const auto states = states_of(skeleton_.awaited_values, earlier_.awaited_states);
    for (size_t i = 0; i < states.size(); ++i) {
      plan_.awaited_states[i] = states[i]->shared_from_this();
    }
    return work_.fragments.emplace_back(cache_.fragment_for(
               awaited, {states, plan_.awaited_buffers}, work_.packing_time)) == nullptr;
  }

  Plan finish() && {
    if (!std::ranges::includes(plan_.replaced, earlier_.replaced, {}, kFirst, kFirst)) {
      plan_.settle();
    }
    place_buffers(plan_);
    return std::move(plan_);
  }

 private:
  void enter(size_t entry, SharedState state) {
    if (state != plan_.entries[entry]) changed_[skeleton_.entries[entry]->value] = state.get();
    plan_.entries[entry] = std::move(state);
  }

  bool is_any_changed(std::span<const int> values) const {
    return std::ranges::any_of(values, [this](int value) { return changed_[value] != nullptr; });
  }

  /// The new state of each of the first values, which had those in `before`.
  std::span<const ValueState* const> states_of(std::span<const int> values,
                                               std::span<const SharedState> before) {
    states_.clear();
    for (size_t i = 0; i < before.size(); ++i) {
      states_.push_back(changed_[values[i]] != nullptr ? changed_[values[i]] : before[i].get());
    }
    return states_;
  }

  const Plan& earlier_;
  const Skeleton& skeleton_;
  FragmentCache& cache_;
  ResizingWork& work_;
  Plan plan_;
  /// By value, its state at the part at hand. Null while that is what it was in the earlier plan.
  std::vector<const ValueState*> changed_;
  std::vector<const ValueState*> states_;
};

}  // namespace

std::optional<Plan> resize_plan(const Plan& earlier, const Task* awaited, const PlanStart& start,
                                std::span<const Tensor* const> arguments, FragmentCache& cache,
                                ResizingWork& work) {
  if (!starts_alike(*earlier.skeleton, start, arguments)) return std::nullopt;
  Resizer resizer(earlier, cache, work);
  resizer.enter(start, arguments);
  for (size_t part = 0; part < earlier.fragments.size(); ++part) {
    if (!resizer.update(part)) return std::nullopt;
  }
  if (awaited != nullptr && !resizer.update_break(*awaited)) return std::nullopt;
  return std::move(resizer).finish();
}

}  // namespace pellucid
