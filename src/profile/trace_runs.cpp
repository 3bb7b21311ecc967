#include "profile/trace_runs.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <tuple>
#include <unordered_set>

namespace pellucid {
namespace {

constexpr size_t kNoRun = std::numeric_limits<size_t>::max();
/// ONNX Runtime rounds a start and a duration down to microseconds, each on its own, so an event
/// can seem to outlast the one that holds it.
constexpr Tick kRoundingSlack = 1000;

}  // namespace

void RunAssembler::add(const StepInfo* step, Tick start, Tick end, std::string_view process,
                       std::string_view thread) {
  const uint32_t process_number =
      processes_.try_emplace(std::string(process), processes_.size()).first->second;
  const uint32_t thread_number =
      threads_.try_emplace({process_number, std::string(thread)}, threads_.size()).first->second;
  events_.push_back({step, start, end, process_number, thread_number});
  if (events_.size() >= std::max(batch_, 2 * carried_)) flush(false);
}

std::vector<size_t> RunAssembler::find_runs() const {
  std::vector<std::vector<size_t>> runs_of_thread(threads_.size());
  std::vector<std::vector<size_t>> runs_of_process(processes_.size());
  for (size_t at = 0; at < events_.size(); ++at) {
    if (events_[at].step != nullptr) continue;
    runs_of_thread[events_[at].thread].push_back(at);
    runs_of_process[events_[at].process].push_back(at);
  }
  const auto start_of = [&](size_t at) { return events_[at].start; };
  for (auto& runs : runs_of_thread) std::ranges::stable_sort(runs, {}, start_of);
  for (auto& runs : runs_of_process) std::ranges::stable_sort(runs, {}, start_of);

  const auto holds = [&](size_t run, const Event& event) {
    return run != kNoRun && events_[run].start <= event.start &&
           event.end <= events_[run].end + kRoundingSlack;
  };
  std::vector<size_t> owners(events_.size(), kNoRun);
  std::vector<size_t> next_run(threads_.size(), kNoRun);
  for (size_t at = events_.size(); at-- > 0;) {
    const Event& event = events_[at];
    if (event.step == nullptr) next_run[event.thread] = at;
    // The file's order comes first: it is right even where joined traces restart the clock.
    size_t run = next_run[event.thread];
    if (!holds(run, event)) {
      // A thread without runs of its own works for others.
      const std::vector<size_t>& own = runs_of_thread[event.thread];
      const std::vector<size_t>& runs = own.empty() ? runs_of_process[event.process] : own;
      const auto later = std::ranges::upper_bound(runs, event.start, {}, start_of);
      run = later == runs.begin() ? kNoRun : *std::prev(later);
    }
    if (holds(run, event)) owners[at] = run;
  }
  return owners;
}

void RunAssembler::flush(bool is_last) {
  const std::vector<size_t> owners = find_runs();
  // More events may come for the runs in the second half, and for the latest run of a thread.
  std::vector<size_t> latest_run(threads_.size(), 0);
  for (size_t at = 0; at < events_.size(); ++at) {
    if (events_[at].step == nullptr) latest_run[events_[at].thread] = at;
  }
  const auto is_settled = [&](size_t at) {
    return is_last || (at < events_.size() / 2 && at < latest_run[events_[at].thread]);
  };

  std::vector<size_t> runs;
  std::vector<size_t> members;
  std::vector<Event> carried;
  for (size_t at = 0; at < events_.size(); ++at) {
    if (!is_settled(owners[at] == kNoRun ? at : owners[at])) {
      carried.push_back(events_[at]);
    } else if (owners[at] == kNoRun) {
      ++stray_events_;
    } else {
      (events_[at].step == nullptr ? runs : members).push_back(at);
    }
  }
  const auto owner_of = [&](size_t at) { return owners[at]; };
  std::ranges::stable_sort(members, {}, owner_of);
  std::ranges::stable_sort(runs, {}, [&](size_t at) { return events_[at].start; });
  for (const size_t run : runs) {
    const auto found = std::ranges::equal_range(members, run, {}, owner_of);
    emit(events_[run], {found.begin(), found.end()});
  }
  events_.assign(carried.begin(), carried.end());
  carried_ = carried.size();
}

void RunAssembler::emit(const Event& run, std::span<size_t> members) {
  // The run's own thread first. Within a thread, an event before those that it holds.
  std::ranges::sort(members, {}, [&](size_t at) {
    const Event& event = events_[at];
    return std::tuple(event.thread != run.thread, event.thread, event.start,
                      event.end > event.start, -event.end, ~at);
  });
  record_.start = run.start;
  record_.end = run.end;
  record_.spans.clear();
  std::unordered_set<const StepInfo*> own_steps;
  while (!members.empty()) {
    const uint32_t thread = events_[members[0]].thread;
    const auto end =
        std::ranges::find_if(members, [&](size_t at) { return events_[at].thread != thread; });
    const std::span<const size_t> on_thread(members.begin(), end);
    members = {end, members.end()};
    if (thread == run.thread && !members.empty()) {
      for (const size_t at : on_thread) own_steps.insert(events_[at].step);
    } else if (std::ranges::any_of(
                   on_thread, [&](size_t at) { return own_steps.contains(events_[at].step); })) {
      // A thread that repeats this run's nodes is making another, whose end the trace lacks.
      stray_events_ += std::ssize(on_thread);
      continue;
    }
    saw_parallel_nodes_ |= !record_.spans.empty();
    append_nested(on_thread);
  }
  sink_(record_, processes_run_.insert(run.process).second);
}

void RunAssembler::append_nested(std::span<const size_t> members) {
  const auto holds = [&](size_t outer_at, size_t inner_at) {
    const Event& outer = events_[outer_at];
    const Event& inner = events_[inner_at];
    if (inner.start < outer.end) return inner.end <= outer.end + kRoundingSlack;
    // An instant at the very end is inside if it was written first.
    return inner.end == outer.end && outer.start < inner.start && inner_at < outer_at;
  };
  struct Open {
    size_t at = 0;
    /// Of this event and those around it. Rounding can make that an outer one.
    size_t first_to_end = 0;
  };
  std::vector<Open> open;
  const auto close = [&] {
    const Event& event = events_[open.back().at];
    open.pop_back();
    record_.spans.push_back({event.step, event.start, event.end, static_cast<int>(open.size())});
  };
  for (const size_t at : members) {
    while (!open.empty() && !holds(open.back().first_to_end, at)) close();
    const size_t outer = open.empty() ? at : open.back().first_to_end;
    open.push_back({at, events_[outer].end < events_[at].end ? outer : at});
  }
  while (!open.empty()) close();
}

}  // namespace pellucid
