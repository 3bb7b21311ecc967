#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tools/bench/bench_models.h"

namespace pellucid {

struct ClientBench {
  Setup setup;
  int64_t runs = 0;
  /// The median over the rounds.
  double runs_per_second = 0;
  /// Of a run, in nanoseconds.
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double slowest = 0;
  /// Of the time that a number of runs takes, to the first model's. None for the first itself.
  std::optional<Ratio> ratio;
};

struct ClientBenchResult {
  int rounds = 0;
  int clients = 0;
  std::vector<ClientBench> models;
};

/// Has `clients` threads call one session, each again as soon as it has its answer. The options'
/// runs are those of a client in a turn.
ClientBenchResult bench_clients(std::span<const ModelRequest> requests, int clients,
                                const BenchOptions& options);

}  // namespace pellucid
