#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graph/model.h"
#include "passes/optimizer.h"

namespace pellucid {

struct GraphSize {
  /// Those in subgraphs included. A fused node counts as one.
  size_t nodes = 0;
  size_t initializer_bytes = 0;
};

/// What optimizing did to a model.
struct Optimization {
  /// With the functions inlined.
  GraphSize before;
  GraphSize after;
  std::vector<PassReport> passes;
  /// The file that took the weights of a model too large for one, or "".
  std::string data_path;
};

/// Puts the nodes of the model's functions in the place of their calls, and drops the functions.
void flatten(Model& model);

/// Optimizes a flattened model, which may have operators that cannot run, and saves it as plain
/// ONNX if `options` has a path for that.
Optimization optimize_model(Model& model, const SessionOptions& options);

/// The same for a file, whose name then starts every error.
Optimization optimize_file(const std::string& path, const SessionOptions& options);

}  // namespace pellucid
