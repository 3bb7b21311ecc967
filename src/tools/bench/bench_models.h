#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tools/run/setup.h"
#include "tools/run/statistics.h"

namespace pellucid {

/// The least time that two readings of the clock are seen to differ by.
Tick clock_resolution();

/// For turns that are long: those of many clients, or of many samples.
inline constexpr int kRoundsOfLongTurns = 6;

struct BenchOptions {
  int rounds = 20;
  /// Timed runs of each model in each round. 0 takes as many as fill about 50 ms.
  int runs = 0;
  /// Called between the timings with the share of the work that is done.
  std::function<void(double)> progress = [](double) {};
  /// Of the clock that times the runs.
  Tick resolution = clock_resolution();
};

/// Does one run, and returns how long that took.
using TimedRun = std::function<Tick()>;

/// Goes round the samples. They and the engine must outlive it.
TimedRun timed_run(const Engine& engine, std::span<const Feeds> samples);

/// Runs each sample once, and returns the mean time of planning, the first one's left out. Nothing
/// for a single sample.
std::optional<Tick> planning_of(Engine& engine, const Setup& setup, std::span<const Feeds> samples);

/// Of a process that loads the model and runs it once. None if that fails, which loading it in this
/// process then reports. Call it before any model is loaded, since a copy of this process would
/// hold that too.
std::optional<size_t> peak_memory_of(const ModelRequest& request);

struct BenchTiming {
  int runs_per_round = 0;
  /// Of all timed runs, in nanoseconds.
  Statistics statistics;
  /// To the first, round by round. None for the first itself.
  std::optional<Ratio> ratio;
};

/// Which of `count` takes a turn. Each round starts one further on, so that none is always first.
inline size_t whose_turn(size_t turn, size_t count) { return (turn + turn / count) % count; }

/// Warms each one up, and then gives each a turn in every round. Where the contenders go round
/// several samples, a turn is whole passes over them, and counts by its mean.
std::vector<BenchTiming> time_in_rounds(std::span<const TimedRun> contenders,
                                        const BenchOptions& options, size_t samples = 1);

struct ModelBench {
  Setup setup;
  /// Of a process that loads and runs this model alone.
  std::optional<size_t> peak_memory;
  BenchTiming timing;
};

struct BenchResult {
  int rounds = 0;
  std::vector<ModelBench> models;
};

BenchResult bench_models(std::span<const ModelRequest> requests, const BenchOptions& options);

}  // namespace pellucid
