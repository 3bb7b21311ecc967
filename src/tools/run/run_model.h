#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/run/outputs.h"
#include "tools/run/setup.h"

namespace pellucid {

struct RunRequest {
  /// The values to compute; none means the model's outputs.
  std::vector<std::string> values;
  /// Use the reference evaluator, whatever the level.
  bool reference = false;
  /// Where to save the values. It is created if need be.
  std::optional<std::string> folder;
};

struct OutputResult {
  std::string name;
  TensorSummary summary;
  /// Where it was saved, or "".
  std::string file;
};

struct RunResult {
  Setup setup;
  bool reference = false;
  Tick run_time = 0;
  std::vector<OutputResult> outputs;
};

/// Runs the model once.
RunResult run_model(ModelRequest model, const RunRequest& request);

}  // namespace pellucid
