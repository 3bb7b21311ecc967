#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/bench/bench_models.h"

namespace pellucid {

/// Two engines agree if they differ by no more than this, as Deviation::error() counts.
inline constexpr double kAgreeingError = 1e-4;

struct Contender {
  /// Its ratio is to onnxruntime.
  BenchTiming timing;
  /// Loading and the first run, and the most memory that those add to a process.
  Tick start_time = 0;
  std::optional<size_t> added_memory;
};

struct ComparedModel {
  Setup setup;
  Contender figures;
  /// The largest among the outputs, from onnxruntime's. None if no output is a tensor.
  std::optional<double> error;
  /// Those that are sequences or maps.
  int outputs_not_compared = 0;
};

struct PeerBenchResult {
  int rounds = 0;
  std::string peer_version;
  Contender peer;
  std::vector<ComparedModel> models;
};

/// Times each model in turns with the first one in onnxruntime, all on the first one's inputs.
PeerBenchResult bench_against_onnxruntime(std::span<const ModelRequest> requests,
                                          const BenchOptions& options);

}  // namespace pellucid
