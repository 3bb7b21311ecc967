#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tools/generate/generation_speed.h"
#include "tools/run/statistics.h"

namespace pellucid {

struct GenerationBenchOptions {
  GenerationLength length;
  /// The fewest that give an interval.
  int rounds = 6;
  /// Called between the timings with the share of the work that is done.
  std::function<void(double)> progress = [](double) {};
};

/// Each is a time over that of the first model, round by round.
struct GenerationRatios {
  Ratio first_token;
  Ratio prompt;
  Ratio step;
};

struct GenerationBench {
  Setup setup;
  /// Of a process that loads this model alone and generates once.
  std::optional<size_t> peak_memory;
  /// Its times, and that of loading in `setup`, are the medians of the rounds.
  GenerationSpeed speed;
  /// None for the first model.
  std::optional<GenerationRatios> ratios;
};

struct GenerationBenchResult {
  int rounds = 0;
  std::vector<GenerationBench> models;
};

/// Each turn loads its model anew, since no real generation has seen its lengths before.
GenerationBenchResult bench_generation(std::span<const ModelRequest> requests,
                                       const GenerationBenchOptions& options);

}  // namespace pellucid
