#pragma once

#include <span>
#include <string_view>

#include "passes/graph_editor.h"
#include "pellucid/options.h"

namespace pellucid {

struct Pass {
  std::string_view name;
  /// The lowest level that runs it.
  OptimizationLevel level = OptimizationLevel::kBasic;
  /// Returns how many rewrites it made. It is right whichever other passes have run.
  int (*run)(GraphEditor& graph) = nullptr;
};

/// In the order in which they run.
std::span<const Pass> all_passes();

// Each is in the file of its name.

/// Nodes and constants that no output depends on.
int remove_unused(GraphEditor& graph);
/// Nodes whose outputs are the same in every run become initializers.
int fold_constants(GraphEditor& graph);
/// Nodes that hand on their input unchanged.
int remove_no_ops(GraphEditor& graph);
/// A BatchNormalization goes into the weights and bias of the Conv before it.
int fold_batch_norms(GraphEditor& graph);
/// Activations that are written as several nodes.
int fuse_activations(GraphEditor& graph);
/// A Conv, MatMul or Gemm with the bias, residual and activation after it.
int fuse_epilogues(GraphEditor& graph);

}  // namespace pellucid
