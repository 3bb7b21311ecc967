#include "profile/profiler.h"

#include <span>
#include <utility>

#include "core/system/system.h"

namespace pellucid {

Profiler::Profiler(Tick origin, TimelineLimits limits) : limits_(limits) {
  timeline_.origin = origin;
}

void Profiler::add_phase(std::string name, Tick start, Tick end) {
  const std::lock_guard lock(mutex_);
  timeline_.phases.push_back({std::move(name), start, end, system::thread_id()});
  ++events_;
}

void Profiler::add_run(RunRecord record) {
  // Asking the system each time would cost more than a small model's step.
  thread_local const int64_t thread = system::thread_id();
  const std::lock_guard lock(mutex_);
  if (listener_) listener_(record);
  if (keep_if_room(record, thread)) return;
  count_kept_runs();
  totals_.add(record);
}

void Profiler::count_kept_runs() const {
  for (const Timeline::Run& run : std::span(timeline_.runs).subspan(counted_runs_)) {
    totals_.add({.start = run.start,
                 .end = run.end,
                 .planning = run.planning,
                 .packing = run.packing,
                 .spans = run.spans});
  }
  counted_runs_ = timeline_.runs.size();
}

void Profiler::listen(std::function<void(const RunRecord&)> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

std::vector<Phase> Profiler::phases() const {
  const std::lock_guard lock(mutex_);
  return timeline_.phases;
}

Totals Profiler::totals() const {
  const std::lock_guard lock(mutex_);
  count_kept_runs();
  return totals_.totals();
}

Timeline Profiler::timeline() const {
  const std::lock_guard lock(mutex_);
  return timeline_;
}

int64_t Profiler::dropped_events() const {
  const std::lock_guard lock(mutex_);
  return timeline_.dropped_events;
}

bool Profiler::keep_if_room(RunRecord& record, int64_t thread) {
  const size_t events = record.spans.size() + 1;
  if (timeline_.dropped_events > 0 || events_ + events > limits_.events ||
      step_descriptions_ >= limits_.step_descriptions) {
    timeline_.dropped_events += static_cast<int64_t>(events);
    return false;
  }
  events_ += events;
  for (const auto& table : record.tables) {
    if (timeline_.tables.insert(table).second) step_descriptions_ += table->size();
  }
  timeline_.runs.push_back(
      {record.start, record.end, thread, std::move(record.spans), record.planning, record.packing});
  return true;
}

}  // namespace pellucid
