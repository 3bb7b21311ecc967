#include "tools/bench/bench_models.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/tensor/shape.h"
#include "graph/model.h"
#include "profile/profiler.h"
#include "tools/run/contention.h"
#include "tools/run/samples.h"

namespace pellucid {
namespace {

constexpr Tick kWarmUpTime = 100'000'000;
constexpr size_t kLeastWarmUpRuns = 3;
constexpr double kTurnTime = 50e6;
/// Bounds the samples of a model that takes next to no time.
constexpr size_t kMostRunsInTurn = 10'000;
constexpr int kClockSteps = 16;

/// Never 0, so that ratios exist however coarse the clock.
double time_of(const TimedRun& run) { return static_cast<double>(std::max<Tick>(run(), 1)); }

/// Returns the median time of a run.
double warm_up(const TimedRun& run) {
  run();  // Plans, and packs the weights.
  std::vector<double> times;
  double spent = 0;
  while (times.size() < kLeastWarmUpRuns ||
         (spent < kWarmUpTime && times.size() < kMostRunsInTurn)) {
    spent += times.emplace_back(time_of(run));
  }
  return quantile(std::move(times), 0.5);
}

int runs_in_turn(double run_time) {
  return static_cast<int>(std::min<double>(std::ceil(kTurnTime / run_time), kMostRunsInTurn));
}

}  // namespace

std::optional<size_t> peak_memory_of(const ModelRequest& request) {
  return system::peak_memory_of([&] {
    if (request.inputs.data.empty()) {
      const auto [engine, setup] = load_model(request);
      engine->run(feeds_of(setup.inputs));
      return;
    }
    // One at a time: the others are no part of what the model needs.
    const std::unique_ptr<Engine> engine = load_engine(request);
    for_each_timed_sample(
        Samples::from_files(engine->source_structure().graph, request.inputs.data),
        [&](const Feeds& feeds) { engine->run(feeds); });
  });
}

Tick clock_resolution() {
  Tick least = std::numeric_limits<Tick>::max();
  for (int step = 0; step < kClockSteps; ++step) {
    const Tick start = now();
    Tick next = now();
    while (next == start) next = now();
    least = std::min(least, next - start);
  }
  return least;
}

TimedRun timed_run(const Engine& engine, std::span<const Feeds> samples) {
  return [&engine, samples, next = size_t{0}]() mutable {
    const Tick start = now();
    engine.run(samples[next++ % samples.size()]);
    return now() - start;
  };
}

std::optional<Tick> planning_of(Engine& engine, const Setup& setup,
                                std::span<const Feeds> samples) {
  if (samples.size() < 2) return std::nullopt;
  run_sample(engine, setup, samples, 0);
  const std::shared_ptr<Profiler> profiler = engine.start_profiling();
  for (size_t i = 1; i < samples.size(); ++i) run_sample(engine, setup, samples, i);
  engine.end_profiling();
  return profiler->totals().planning / (std::ssize(samples) - 1);
}

std::vector<BenchTiming> time_in_rounds(std::span<const TimedRun> contenders,
                                        const BenchOptions& options, size_t samples) {
  if (options.rounds < 1 || options.runs < 0) {
    fail(ErrorKind::kInvalidArgument, "cannot time {} rounds of {} runs", options.rounds,
         options.runs);
  }
  const size_t count = contenders.size();
  std::vector<BenchTiming> timings(count);
  for (size_t i = 0; i < count; ++i) {
    for (size_t sample = 1; sample < samples; ++sample) contenders[i]();
    const double run_time = warm_up(contenders[i]);
    const int runs = options.runs > 0 ? options.runs : runs_in_turn(run_time);
    timings[i].runs_per_round = static_cast<int>(round_up(runs, static_cast<int64_t>(samples)));
  }

  std::vector<std::vector<double>> times(count);
  std::vector<std::vector<double>> round_medians(count);
  const size_t turns = count * options.rounds;
  for (size_t turn = 0; turn < turns; ++turn) {
    const size_t i = whose_turn(turn, count);
    if (count > 1) contenders[i]();  // The others have emptied the caches of its weights.
    std::vector<double> in_turn(timings[i].runs_per_round);
    for (double& time : in_turn) time = time_of(contenders[i]);
    times[i].insert(times[i].end(), in_turn.begin(), in_turn.end());
    round_medians[i].push_back(samples > 1 ? statistics_of(in_turn).mean : quantile(in_turn, 0.5));
    options.progress(static_cast<double>(turn + 1) / static_cast<double>(turns));
  }

  for (size_t i = 0; i < count; ++i) {
    timings[i].statistics = statistics_of(times[i]);
    if (i == 0) continue;
    timings[i].ratio = paired_ratio(round_medians[i], round_medians.front(),
                                    static_cast<double>(options.resolution));
  }
  return timings;
}

BenchResult bench_models(std::span<const ModelRequest> requests, const BenchOptions& options) {
  options.progress(0);
  BenchResult result{options.rounds};
  for (const ModelRequest& request : requests) {
    result.models.push_back({.peak_memory = peak_memory_of(request)});
  }

  std::vector<std::unique_ptr<Engine>> engines(requests.size());
  std::vector<std::vector<Feeds>> feeds(requests.size());
  std::vector<TimedRun> contenders;
  for (size_t i = 0; i < requests.size(); ++i) {
    LoadedModel model = load_model(requests[i]);
    engines[i] = std::move(model.engine);
    feeds[i] = traffic_of(model.setup);
    model.setup.planning = planning_of(*engines[i], model.setup, feeds[i]);
    contenders.push_back(timed_run(*engines[i], feeds[i]));
    result.models[i].setup = std::move(model.setup);
  }

  const ContentionMeter meter(engines.front()->threads());
  const std::vector<BenchTiming> timings =
      time_in_rounds(contenders, options, feeds.front().size());
  result.models.front().setup.waiting_share = meter.waiting_share();
  for (size_t i = 0; i < timings.size(); ++i) result.models[i].timing = timings[i];
  return result;
}

}  // namespace pellucid
