#include "tools/bench/bench_clients.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <memory>
#include <utility>

#include "core/tensor/shape.h"
#include "tools/run/contention.h"

namespace pellucid {
namespace {

constexpr double kClientTurnTime = 500e6;
constexpr double kLeastRunsOfClient = 4;
constexpr double kMostRunsOfClient = 10'000;

struct Turn {
  std::vector<double> latencies;
  double duration = 0;
};

/// The clients draw their runs from one count, so that all stay busy until near the end.
Turn serve(const Engine& engine, std::span<const Feeds> samples, int clients,
           int64_t runs_of_each) {
  Turn turn{.latencies =
                std::vector<double>(round_up(clients * runs_of_each, std::ssize(samples)))};
  std::atomic<size_t> next = 0;
  const auto call = [&] {
    for (size_t run = next++; run < turn.latencies.size(); run = next++) {
      const Tick start = now();
      engine.run(samples[run % samples.size()]);
      turn.latencies[run] = static_cast<double>(now() - start);
    }
  };
  const Tick start = now();
  std::vector<std::future<void>> callers(clients);
  for (auto& caller : callers) caller = std::async(std::launch::async, call);
  for (auto& caller : callers) caller.get();
  turn.duration = static_cast<double>(now() - start);
  return turn;
}

struct Served {
  std::unique_ptr<Engine> engine;
  std::vector<Feeds> feeds;
  int64_t runs_of_each = 0;
  std::vector<double> latencies;
  /// For each round, the turn's time over its runs.
  std::vector<double> times_of_run;
};

/// Returns the runs of a client that fill a turn.
int64_t warm_up_clients(const Served& model, int clients) {
  serve(*model.engine, model.feeds, clients, 1);
  const double latency = quantile(serve(*model.engine, model.feeds, clients, 1).latencies, 0.5);
  return std::llround(
      std::clamp(kClientTurnTime / std::max(latency, 1.0), kLeastRunsOfClient, kMostRunsOfClient));
}

}  // namespace

ClientBenchResult bench_clients(std::span<const ModelRequest> requests, int clients,
                                const BenchOptions& options) {
  options.progress(0);
  ClientBenchResult result{options.rounds, clients};
  std::vector<Served> models;
  for (const ModelRequest& request : requests) {
    auto [engine, setup] = load_model(request);
    Served& model = models.emplace_back(Served{std::move(engine), traffic_of(setup)});
    for (size_t i = 0; i < model.feeds.size(); ++i)
      run_sample(*model.engine, setup, model.feeds, i);
    const int64_t filling = warm_up_clients(model, clients);
    model.runs_of_each = options.runs > 0 ? options.runs : filling;
    result.models.push_back({std::move(setup)});
  }

  const size_t turns = models.size() * options.rounds;
  for (size_t number = 0; number < turns; ++number) {
    Served& model = models[whose_turn(number, models.size())];
    const Turn turn = serve(*model.engine, model.feeds, clients, model.runs_of_each);
    model.latencies.insert(model.latencies.end(), turn.latencies.begin(), turn.latencies.end());
    model.times_of_run.push_back(turn.duration / static_cast<double>(turn.latencies.size()));
    options.progress(static_cast<double>(number + 1) / static_cast<double>(turns));
  }

  Setup& first = result.models.front().setup;
  first.waiting_share = probe_contention(clients * first.threads);
  for (size_t i = 0; i < models.size(); ++i) {
    const std::vector<double>& latencies = models[i].latencies;
    ClientBench& bench = result.models[i];
    bench.runs = std::ssize(latencies);
    bench.runs_per_second = 1e9 / quantile(models[i].times_of_run, 0.5);
    bench.p50 = quantile(latencies, 0.5);
    bench.p90 = quantile(latencies, 0.9);
    bench.p99 = quantile(latencies, 0.99);
    bench.slowest = std::ranges::max(latencies);
    if (i > 0) bench.ratio = paired_ratio(models[i].times_of_run, models[0].times_of_run);
  }
  return result;
}

}  // namespace pellucid
