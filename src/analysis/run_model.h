#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/outputs.h"
#include "analysis/setup.h"

namespace pellucid {

struct OutputResult {
  std::string name;
  TensorSummary summary;
  /// Where it was saved, or "".
  std::string file;
};

struct RunResult {
  Setup setup;
  Tick run_time = 0;
  std::vector<OutputResult> outputs;
};

/// Runs the model once, and saves its outputs in `folder`, if given, which it creates if need be.
RunResult run_model(const ModelRequest& request, const std::optional<std::string>& folder);

}  // namespace pellucid
