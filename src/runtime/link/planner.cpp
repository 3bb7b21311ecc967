#include "runtime/link/planner.h"

#include <optional>
#include <unordered_set>

#include "runtime/link/resizing.h"
#include "runtime/plan/concat_parts.h"

namespace pellucid {

Planner::Planner(const Graph& graph, const Constants& constants, const PlanContext& context)
    : graph_(graph),
      constants_(constants),
      options_(context.options),
      // A device's work names its node, for errors.
      tasks_(tasks_of(graph, options_.accelerator == nullptr)),
      fragments_(context) {
  if (options_.tune && options_.accelerator == nullptr) assign_concat_parts(graph, tasks_);
  for (size_t i = 0; i < tasks_.size(); ++i) {
    const Task& task = tasks_[i];
    for (size_t k = 0; k < task.reads; ++k) spans_[task.names[k]].readers_end = i + 1;
    for (const std::string& name : task.node->outputs) spans_[name].producer = task.node;
  }
}

std::shared_ptr<const Plan> Planner::plan(const PlanStart& start,
                                          std::span<const Tensor* const> arguments) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Plan> earlier = latest_[start.node].lock();
  lock.unlock();

  ResizingWork work;
  std::optional<Plan> plan;
  if (earlier != nullptr) {
    const Task* awaited = earlier->resume ? &tasks_[earlier->resume->node - 1] : nullptr;
    plan = resize_plan(*earlier, awaited, start, arguments, fragments_, work);
  }
  if (!plan) {
    plan = link(start, arguments);
    work.packing_time += plan->packing_time;
  }
  plan->packing_time = work.packing_time;

  auto shared = std::make_shared<const Plan>(std::move(*plan));
  lock.lock();
  latest_[start.node] = shared;
  return shared;
}

Plan Planner::link(PlanStart start, std::span<const Tensor* const> arguments) {
  if (start.needed == nullptr) {
    start.needed = std::make_shared<const std::vector<bool>>(nodes_needed_for(start.requested));
  }
  Linker linker(fragments_, constant_states(), start, arguments);
  for (size_t i = start.node; i < tasks_.size(); ++i) {
    if (!(*start.needed)[i] || linker.add_node(tasks_[i])) continue;
    break_before(i, start, linker);
    return std::move(linker).finish();
  }
  for (size_t i = 0; i < start.requested.size(); ++i) {
    const std::string& name = graph_.outputs[start.requested[i]].name;
    linker.add_result(name, producer(name), start.placement.has_output(i));
  }
  return std::move(linker).finish();
}

const ConstantStates& Planner::constant_states() {
  std::call_once(has_constant_states_, [this] {
    for (const auto& [name, weight] : constants_) {
      constant_states_.emplace(name, fragments_.states().of_known(weight));
    }
  });
  return constant_states_;
}

std::vector<bool> Planner::nodes_needed_for(std::span<const int> outputs) const {
  // Without tuning, the graph runs as it is written, dead nodes too.
  std::vector<bool> needed(tasks_.size(),
                           !options_.tune && outputs.size() >= graph_.outputs.size());
  const auto need = [&](std::string_view name) {
    if (const Node* node = producer(name)) needed[node - graph_.nodes.data()] = true;
  };
  for (const int position : outputs) need(graph_.outputs[position].name);
  for (size_t i = needed.size(); i-- > 0;) {
    for (size_t k = 0; needed[i] && k < tasks_[i].reads; ++k) need(tasks_[i].names[k]);
  }
  return needed;
}

void Planner::break_before(size_t node, const PlanStart& start, Linker& linker) const {
  std::unordered_set<std::string_view> requested;
  for (const int position : start.requested) requested.insert(graph_.outputs[position].name);
  const auto is_read_later = [&](std::string_view name) {
    const auto span = spans_.find(name);
    return requested.contains(name) || (span != spans_.end() && span->second.readers_end > node);
  };
  linker.add_break(tasks_[node],
                   {.node = node + 1,
                    .requested = start.requested,
                    .needed = start.needed,
                    .placement = {.outputs = start.placement.outputs}},
                   is_read_later);
}

const Node* Planner::producer(std::string_view name) const {
  const auto found = spans_.find(name);
  return found == spans_.end() ? nullptr : found->second.producer;
}

}  // namespace pellucid
