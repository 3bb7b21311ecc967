#include "tools/bench/bench_generation.h"

#include <cmath>

#include "core/fail.h"
#include "core/system/system.h"
#include "tools/bench/bench_models.h"
#include "tools/run/contention.h"
#include "tools/run/machine_limits.h"

namespace pellucid {
namespace {

/// The first gives the first token, and the second the prompt's speed.
constexpr int kPromptRunsInTurn = 2;

/// A time for each round.
struct RoundTimes {
  std::vector<double> load;
  std::vector<double> first_token;
  std::vector<double> prompt;
  std::vector<double> step;
};

/// A generation that is not timed: it tells of planning and bytes, and warms the page cache.
void record_costs(const ModelRequest& request, GenerationLength length, GenerationBench& bench) {
  const LoadedDecoder model = load_decoder(request, length);
  bench.setup = model.setup;
  bench.speed = record_generation(model, 1, *model.engine->start_profiling());
}

void take_turn(const ModelRequest& request, GenerationLength length, RoundTimes& times) {
  const LoadedDecoder model = load_decoder(request, length);
  const GenerationSpeed speed = time_generation(model, kPromptRunsInTurn);
  times.load.push_back(static_cast<double>(model.setup.load_time));
  times.first_token.push_back(static_cast<double>(speed.first_token));
  times.prompt.push_back(speed.prompt.time);
  times.step.push_back(speed.step.time);
}

void take_medians(const RoundTimes& times, GenerationBench& bench) {
  bench.setup.load_time = std::llround(quantile(times.load, 0.5));
  bench.speed.first_token = std::llround(quantile(times.first_token, 0.5));
  bench.speed.prompt.time = quantile(times.prompt, 0.5);
  bench.speed.step.time = quantile(times.step, 0.5);
}

GenerationRatios ratios_between(const RoundTimes& times, const RoundTimes& baseline) {
  const auto resolution = static_cast<double>(clock_resolution());
  return {paired_ratio(times.first_token, baseline.first_token, resolution),
          paired_ratio(times.prompt, baseline.prompt, resolution),
          paired_ratio(times.step, baseline.step, resolution)};
}

}  // namespace

GenerationBenchResult bench_generation(std::span<const ModelRequest> requests,
                                       const GenerationBenchOptions& options) {
  if (options.rounds < 1) {
    fail(ErrorKind::kInvalidArgument, "cannot time {} rounds", options.rounds);
  }
  options.progress(0);
  GenerationBenchResult result{options.rounds};
  // Before any model is loaded here, since a copy of this process would hold that too.
  for (const ModelRequest& request : requests) {
    result.models.push_back({.peak_memory = system::peak_memory_of([&] {
                               time_generation(load_decoder(request, options.length), 1);
                             })});
  }
  const size_t count = requests.size();
  for (size_t i = 0; i < count; ++i) record_costs(requests[i], options.length, result.models[i]);

  std::vector<RoundTimes> times(count);
  const size_t turns = count * options.rounds;
  for (size_t turn = 0; turn < turns; ++turn) {
    const size_t i = whose_turn(turn, count);
    take_turn(requests[i], options.length, times[i]);
    options.progress(static_cast<double>(turn + 1) / static_cast<double>(turns));
  }

  Setup& first = result.models.front().setup;
  first.waiting_share = probe_contention(first.threads);
  std::optional<MachineLimits> limits;
  for (size_t i = 0; i < count; ++i) {
    GenerationBench& bench = result.models[i];
    take_medians(times[i], bench);
    if (i > 0) bench.ratios = ratios_between(times[i], times.front());
    if (!bench.setup.device.empty()) continue;
    if (!limits || limits->threads != bench.setup.threads) {
      limits = measure_machine_limits(bench.setup.threads);
    }
    bench.speed.memory_gbps = limits->levels.back().gbps;
  }
  return result;
}

}  // namespace pellucid
