#include "tools/profile/profile_collector.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "tools/run/statistics.h"

namespace pellucid {
namespace {

constexpr size_t kSampledRuns = 1000;
constexpr size_t kCandidates = 31;

Times times_of(const Timing& timing, const Totals& totals, const std::vector<float>& sample) {
  const int64_t later_runs = totals.runs.calls - totals.first_runs;
  Times times{.calls = timing.calls, .total = timing.total()};
  times.first = static_cast<double>(timing.first) / static_cast<double>(totals.first_runs);
  times.mean = later_runs > 0 ? static_cast<double>(timing.later) / static_cast<double>(later_runs)
                              : times.first;
  if (sample.empty()) return times;
  const std::vector<double> values(sample.begin(), sample.end());
  times.median = quantile(values, 0.5);
  times.lower_quartile = quantile(values, 0.25);
  times.upper_quartile = quantile(values, 0.75);
  return times;
}

/// The positions of the spans that have a step, each before those of its subgraph.
std::vector<size_t> in_order_of_starts(const std::vector<Span>& spans) {
  std::vector<size_t> order;
  for (size_t i = 0; i < spans.size(); ++i) {
    if (spans[i].step != nullptr) order.push_back(i);
  }
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::pair(spans[i].start, spans[i].depth); });
  return order;
}

/// What the graph around a subgraph holds meanwhile: all but the outputs that are yet to come.
std::vector<LiveTensor> held_around(const StepInfo& parent) {
  std::vector<LiveTensor> held = parent.memory.alive;
  held.resize(held.size() - std::min(held.size(), parent.outputs.size()));
  return held;
}

/// Fills in the run's `live_bytes`. `steps` describes its steps. None if they tell nothing.
std::optional<MemoryUse> trace_memory(const std::vector<const StepInfo*>& steps, TypicalRun& run) {
  MemoryUse memory;
  std::vector<const StepInfo*> parents;
  for (size_t i = 0; i < steps.size(); ++i) {
    const StepMemory& own = steps[i]->memory;
    parents.resize(std::min<size_t>(parents.size(), run.steps[i].depth));
    std::vector<LiveTensor> alive;
    for (const StepInfo* parent : parents) {
      for (LiveTensor& held : held_around(*parent)) alive.push_back(std::move(held));
    }
    parents.push_back(steps[i]);

    size_t& live_bytes = run.steps[i].live_bytes = own.live_bytes;
    for (const LiveTensor& held : alive) live_bytes += held.bytes;
    memory.weight_bytes += own.new_weight_bytes;
    if (own.alive.empty() || live_bytes <= memory.peak_bytes) continue;
    alive.insert(alive.end(), own.alive.begin(), own.alive.end());
    memory = {live_bytes, i, std::move(alive), memory.weight_bytes};
  }
  if (memory.peak_bytes == 0) return std::nullopt;
  std::ranges::stable_sort(memory.alive_at_peak, std::greater(), &LiveTensor::bytes);
  return memory;
}

}  // namespace

void ProfileCollector::add_run(const RunRecord& record) {
  const bool is_first = totals_.expects_first_run();
  totals_.add(record, &rows_);
  nodes_.resize(totals_.unsorted().nodes.size());
  add_work(record);
  size_t live_bytes = 0;
  for (const Span& span : record.spans) {
    if (span.step != nullptr) live_bytes = std::max(live_bytes, span.step->memory.live_bytes);
  }
  if (live_bytes > most_live_bytes_) {
    most_live_bytes_ = live_bytes;
    fullest_ = {record, rows_};
  }
  // First runs stand in for the later ones only until there is one.
  if (is_first && has_later_runs_) return;
  if (!is_first && !std::exchange(has_later_runs_, true)) {
    runs_ = outside_steps_ = {};
    nodes_.assign(nodes_.size(), {});
    candidates_.clear();
  }
  add_to_samples(record);

  const size_t place = place_in_sample(runs_.seen, kCandidates);
  if (place == candidates_.size() && place < kCandidates) candidates_.emplace_back();
  if (place < kCandidates) candidates_[place] = {record, rows_};
}

void ProfileCollector::add_work(const RunRecord& record) {
  work_.resize(nodes_.size());
  for (size_t i = 0; i < record.spans.size(); ++i) {
    const StepInfo* step = record.spans[i].step;
    if (step == nullptr) continue;
    Work& work = work_[rows_[i]];
    work.flops += static_cast<double>(step->flops);
    work.executed_flops += static_cast<double>(step->executed_flops);
    work.bytes += static_cast<double>(step->bytes);
    work.weight_bytes += static_cast<double>(step->weight_bytes);
  }
}

StepInfo ProfileCollector::mean_step(size_t row) const {
  const NodeTotal& node = totals_.unsorted().nodes[row];
  const auto mean = [&](double sum) {
    return std::llround(sum / static_cast<double>(node.timing.calls));
  };
  StepInfo step = node.step;
  step.flops = mean(work_[row].flops);
  step.executed_flops = mean(work_[row].executed_flops);
  step.bytes = mean(work_[row].bytes);
  step.weight_bytes = mean(work_[row].weight_bytes);
  return step;
}

void ProfileCollector::add_to_samples(const RunRecord& record) {
  std::vector<size_t> called;
  std::vector<size_t> parents;
  const auto charge = [&](size_t row, Tick time) {
    if (!nodes_[row].pending) called.push_back(row);
    nodes_[row].pending = nodes_[row].pending.value_or(0) + time;
  };
  Tick outside = record.end - record.start;
  // Read backwards, a step comes before the spans of its subgraph.
  for (size_t i = record.spans.size(); i-- > 0;) {
    const Span& span = record.spans[i];
    if (span.step == nullptr) continue;
    const Tick duration = span.end - span.start;
    parents.resize(std::min<size_t>(parents.size(), span.depth));
    charge(rows_[i], duration);
    if (parents.empty()) {
      outside -= duration;
    } else {
      charge(parents.back(), -duration);
    }
    parents.push_back(rows_[i]);
  }
  for (const size_t row : called) add_to(nodes_[row], *std::exchange(nodes_[row].pending, {}));
  add_to(runs_, record.end - record.start);
  add_to(outside_steps_, outside);
}

size_t ProfileCollector::place_in_sample(int64_t seen, size_t size) {
  if (std::cmp_less_equal(seen, size)) return seen - 1;
  // Knuth's linear congruential generator: the same runs always give the same profile.
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return (random_ >> 24) % static_cast<uint64_t>(seen);
}

void ProfileCollector::add_to(Sample& sample, Tick time) {
  const size_t place = place_in_sample(++sample.seen, kSampledRuns);
  if (place >= kSampledRuns) return;
  if (place == sample.times.size()) sample.times.emplace_back();
  sample.times[place] = static_cast<float>(time);
}

TypicalRun ProfileCollector::course_of(const Candidate& run, std::span<const size_t> node_of,
                                       std::vector<const StepInfo*>& steps) {
  const Tick start = run.record.start;
  TypicalRun course{.duration = run.record.end - start};
  steps.clear();
  for (const size_t i : in_order_of_starts(run.record.spans)) {
    const Span& span = run.record.spans[i];
    course.steps.push_back(
        {node_of[run.rows[i]], span.start - start, span.end - start, span.depth});
    steps.push_back(span.step);
  }
  return course;
}

Profile ProfileCollector::profile() const {
  const Totals& totals = totals_.unsorted();
  Profile profile;
  if (totals.runs.calls == 0) return profile;
  profile.runs = times_of(totals.runs, totals, runs_.times);
  profile.first_runs = totals.first_runs;
  profile.outside_steps = times_of(totals.outside_steps(), totals, outside_steps_.times);
  profile.planning = times_of(totals.preparing, totals, {});
  profile.describing = times_of(totals.describing, totals, {});

  std::vector<size_t> by_time(totals.nodes.size());
  std::iota(by_time.begin(), by_time.end(), 0);
  std::ranges::stable_sort(by_time, std::greater(), [&](size_t row) {
    return std::pair(totals.nodes[row].timing.later, totals.nodes[row].timing.first);
  });
  std::vector<size_t> node_of(by_time.size());
  for (const size_t row : by_time) {
    const Sample& sample = nodes_[row];
    node_of[row] = profile.nodes.size();
    profile.nodes.push_back(
        {mean_step(row), times_of(totals.nodes[row].timing, totals, sample.times)});
  }

  const Candidate& typical = *std::ranges::min_element(candidates_, {}, [&](const Candidate& run) {
    return std::abs(static_cast<double>(run.record.end - run.record.start) - profile.runs.median);
  });
  std::vector<const StepInfo*> steps;
  profile.typical_run = course_of(typical, node_of, steps);
  profile.memory = trace_memory(steps, profile.typical_run);
  if (!profile.memory) return profile;
  TypicalRun fullest = course_of(fullest_, node_of, steps);
  profile.memory->highest_peak_bytes = std::max(
      profile.memory->peak_bytes, trace_memory(steps, fullest).value_or(MemoryUse()).peak_bytes);
  return profile;
}

}  // namespace pellucid
