#include "tools/profile/scaling.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "core/fail.h"
#include "core/threads/rehearsal.h"
#include "profile/profiler.h"
#include "tools/bench/bench_models.h"
#include "tools/profile/loop_schedule.h"
#include "tools/run/contention.h"

namespace pellucid {
namespace {

std::unique_ptr<Engine> engine_with(int threads, ModelRequest request) {
  request.options.threads = threads;
  return load_engine(request);
}

/// What each step of a session would take if every thread had a core.
class StepForecast {
 public:
  struct Step {
    StepScaling scaling;
    /// For each run.
    std::vector<double> times;
  };
  /// The steps of a node count together, since more threads may get other steps.
  using Steps = std::map<std::pair<int, std::string>, Step>;

  explicit StepForecast(Engine& engine) : engine_(engine) {}

  void add_run(const Feeds& feeds) {
    Rehearsal rehearsal;
    RunRecord record;
    engine_.start_profiling()->listen([&](const RunRecord& ended) { record = ended; });
    engine_.run(feeds);  // Refills the caches, and has the profiler describe a new plan.
    rehearsal.loops.clear();
    engine_.run(feeds);
    engine_.end_profiling();

    std::span<const Rehearsal::TimedLoop> loops = rehearsal.loops;
    Tick outside = record.end - record.start;
    for (const Span& span : record.spans) {
      if (span.step == nullptr || span.depth > 0) continue;
      const auto after = std::ranges::upper_bound(loops, span.end, {}, &Rehearsal::TimedLoop::end);
      add_step(span, {loops.begin(), after});
      loops = {after, loops.end()};
      outside -= span.end - span.start;
    }
    outside_steps_.push_back(static_cast<double>(outside));
  }

  const Steps& steps() const { return steps_; }
  double total() const {
    double sum = quantile(outside_steps_, 0.5);
    for (const auto& [key, step] : steps_) sum += quantile(step.times, 0.5);
    return sum;
  }

 private:
  void add_step(const Span& span, std::span<const Rehearsal::TimedLoop> loops) {
    Step& step = steps_[{span.step->node_index, span.step->name}];
    step.times.resize(outside_steps_.size() + 1);
    Tick time = span.end - span.start;
    Tick longest = 0;
    const bool describes =
        outside_steps_.empty() && (step.times[0] == 0 || computes(span.step->kind));
    if (describes) step.scaling = {.step = *span.step, .loops = std::ssize(loops), .tasks = 1};
    for (const Rehearsal::TimedLoop& loop : loops) {
      const Tick scheduled = scheduled_time(loop.task_nanoseconds, loop.seats);
      time += scheduled - (loop.end - loop.start);
      if (describes && scheduled > longest) step.scaling.tasks = std::ssize(loop.task_nanoseconds);
      longest = std::max(longest, scheduled);
    }
    step.times.back() += static_cast<double>(time);
  }

  Engine& engine_;
  Steps steps_;
  std::vector<double> outside_steps_;
};

void predict(Engine& single, Engine& shared, const Feeds& feeds, int runs, ThreadScaling& scaling) {
  StepForecast alone(single);
  StepForecast together(shared);
  for (int run = 0; run < runs; ++run) {
    alone.add_run(feeds);
    together.add_run(feeds);
  }
  scaling.predicted_speedup = alone.total() / together.total();
  for (const auto& [key, step] : together.steps()) {
    StepScaling& added = scaling.steps.emplace_back(step.scaling);
    const auto same = alone.steps().find(key);
    if (same != alone.steps().end()) added.alone = quantile(same->second.times, 0.5);
    added.predicted = quantile(step.times, 0.5);
    added.lost = added.predicted - added.alone / scaling.threads;
  }
  std::ranges::sort(scaling.steps, std::greater(), &StepScaling::lost);
}

/// Returns the time on one thread.
double measure(const Engine& single, const Engine& shared, const Feeds& feeds, int rounds,
               ThreadScaling& scaling) {
  const std::vector<BenchTiming> timings =
      time_in_rounds(std::vector{timed_run(single, {&feeds, 1}), timed_run(shared, {&feeds, 1})},
                     {.rounds = rounds});
  scaling.measured_time = timings[1].statistics.median;
  scaling.measured_speedup = 1 / timings[1].ratio.value().value;
  return timings[0].statistics.median;
}

}  // namespace

Scaling analyze_scaling(const ModelRequest& request, int runs) {
  if (request.options.device != "cpu") {
    fail(ErrorKind::kInvalidArgument, "scaling over threads is for the CPU, not for a GPU");
  }
  ModelRequest on_one = request;
  on_one.options.threads = 1;
  auto [single, setup] = load_model(on_one);
  if (!setup.samples.empty()) setup.samples.resize(1);
  const Feeds feeds = feeds_of(setup.inputs);
  run_sample(*single, setup, {&feeds, 1}, 0);

  const int cores = this_installation().threads;
  std::set<int> counts{4, 16, 64, std::max(cores, 2), std::max(request.options.threads, 2)};
  for (int threads = 2; threads < cores; threads *= 2) counts.insert(threads);

  Scaling scaling{std::move(setup), {{.threads = 1, .measured_speedup = 1}}};
  for (const int threads : counts) {
    const std::unique_ptr<Engine> shared = engine_with(threads, request);
    ThreadScaling count{.threads = threads};
    predict(*single, *shared, feeds, runs, count);
    if (threads <= cores) {
      scaling.counts[0].measured_time = measure(*single, *shared, feeds, runs, count);
    }
    scaling.counts.push_back(std::move(count));
  }
  if (cores == 1) {
    scaling.counts[0].measured_time =
        time_in_rounds(std::vector{timed_run(*single, {&feeds, 1})}, {.rounds = runs})[0]
            .statistics.median;
  }
  scaling.setup.waiting_share = probe_contention(cores);
  return scaling;
}

}  // namespace pellucid
