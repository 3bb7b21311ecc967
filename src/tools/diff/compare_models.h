#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"
#include "passes/optimizer.h"
#include "pellucid/options.h"

namespace pellucid {

/// An initializer or Constant that has the same name, type and shape on both sides, and other bits.
struct ChangedWeight {
  std::string name;
  ElementType type = ElementType::kUndefined;
  Shape shape;
  /// Of the elements. Absent for a type that the engine does not compute with.
  std::optional<int64_t> changed;
  double largest_difference = 0;
};

/// Two models, arranged so that their texts differ only where the models do: nodes and weights are
/// in an order that follows from the structure, and the second's intermediate values have the
/// first's names.
struct ModelComparison {
  Model first;
  Model second;
  int64_t renamed_values = 0;
  std::vector<ChangedWeight> changed_weights;
  /// Where the second is what the optimizer made of the first.
  std::vector<PassReport> passes;
};

/// If only one has saved fused nodes, they are shown as nodes and not as calls of functions.
ModelComparison compare_models(Model first, Model second);

/// Compares a model with what the optimizer makes of it. It need not be able to run.
ModelComparison compare_with_optimized(const std::string& path, const SessionOptions& options);

}  // namespace pellucid
