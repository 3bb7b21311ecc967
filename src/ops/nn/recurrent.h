#pragma once

// What an RNN, GRU or LSTM node asks for. Its reference kernel and the back ends read it here.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/node.h"

namespace pellucid {

struct GateFunction {
  enum class Kind {
    kRelu,
    kTanh,
    kSigmoid,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };

  Kind kind = Kind::kTanh;
  float alpha = 0;
  float beta = 0;
};

struct Recurrence {
  enum class Cell { kSimple, kGru, kLstm };
  enum Input : size_t { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };
  enum Output : size_t { kY, kLastH, kLastC };

  /// Throws kInvalidGraph for a wrong attribute.
  explicit Recurrence(const Node& node);

  Cell cell = Cell::kSimple;
  int64_t gates = 1;
  int64_t directions = 1;
  bool last_runs_backward = false;
  bool batch_first = false;
  /// The specification's f, g and h, as far as the cell has them, for each direction in turn.
  std::vector<GateFunction> functions;
  std::optional<float> clip;
  bool couples_gates = false;
  bool linear_before_reset = false;

  int64_t functions_per_direction() const { return std::ssize(functions) / directions; }
  /// The time of a direction's `step`, out of `steps`.
  int64_t time_of(int64_t direction, int64_t step, int64_t steps) const {
    return last_runs_backward && direction == directions - 1 ? steps - 1 - step : step;
  }
};

/// Throws unless each of the sequence_lens is in [0, steps].
void require_lengths_within(std::span<const int32_t> lengths, int64_t steps);

}  // namespace pellucid
