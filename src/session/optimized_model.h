#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"
#include "passes/optimizer.h"

namespace pellucid {

/// OptimizerOptions::most_growth for a model to save: more than the largest fill that is folded.
/// Beyond it, folding would store a weight twice, as the Transpose of a tied embedding does, or
/// wider.
inline constexpr int64_t kMostSavedGrowth = int64_t{4} << 20;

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
  /// The subnormal weights set to zero, if that was asked for.
  std::optional<int64_t> flushed_weights;
};

/// Puts the nodes of the model's functions in the place of their calls, drops the functions, and
/// translates ONNX Runtime's own operators into standard ones.
void flatten(Model& model, const SessionOptions& options);

enum class SubnormalWeights { kKeep, kFlush };

/// Optimizes a flattened model, which may have operators that cannot run.
std::vector<PassReport> optimize_flattened(Model& model, const SessionOptions& options);

/// Optimizes a model as it was read, and saves it as plain ONNX if `options` has a path for that.
/// What would only make the file larger is then left for its loading.
Optimization optimize_model(Model model, const SessionOptions& options,
                            SubnormalWeights subnormals = SubnormalWeights::kKeep);

/// The same for a file, whose name then starts every error.
Optimization optimize_file(const std::string& path, const SessionOptions& options,
                           SubnormalWeights subnormals = SubnormalWeights::kKeep);

}  // namespace pellucid
