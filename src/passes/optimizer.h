#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "pellucid/options.h"

namespace pellucid {

struct Pass;

struct OptimizerOptions {
  OptimizationLevel level = OptimizationLevel::kAll;
  std::vector<std::string> disabled_passes;
  /// The bytes that folding one node may add to the constants. A limit keeps a saved file small.
  int64_t most_growth = std::numeric_limits<int64_t>::max();
};

/// A rewrite that was nearly made.
struct NearMiss {
  /// The user's node, as Origin names it.
  std::string node;
  std::string op_type;
  /// One sentence, without a capital or a full stop.
  std::string reason;
};

/// What one pass did, summed over the rounds and the subgraphs.
struct PassReport {
  std::string name;
  int rewrites = 0;
  /// By operator, how many more nodes there are after the pass than before it. No entry is zero.
  std::map<std::string, int> node_changes;
  /// Those that stand in the final graph.
  std::vector<NearMiss> near_misses;
  int64_t nanoseconds = 0;
};

/// Applies the passes of a level to a graph without function calls, and to its subgraphs, until
/// none changes anything. Inputs and outputs keep their names and order.
/// Returns a report for each pass that ran, in order. Throws kInvalidArgument for an unknown name.
std::vector<PassReport> optimize(Graph& graph, const OptimizerOptions& options);
/// The same with other passes than all_passes() of passes/passes.h.
std::vector<PassReport> optimize(Graph& graph, const OptimizerOptions& options,
                                 std::span<const Pass> passes);

}  // namespace pellucid
