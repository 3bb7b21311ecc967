#pragma once

#include <string>

#include "session/optimized_model.h"
#include "tools/run/setup.h"

namespace pellucid {

struct OptimizeResult {
  std::string model;
  std::string level;
  /// Where the model was saved, or "".
  std::string file;
  Optimization optimization;
};

/// Optimizes the model, and saves it if the request's options have a path for that.
OptimizeResult optimize_request(const ModelRequest& request, SubnormalWeights subnormals);

}  // namespace pellucid
