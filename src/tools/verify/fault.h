#pragma once

#include <string>
#include <vector>

#include "graph/node.h"
#include "tools/verify/comparison.h"

namespace pellucid {

/// Where an optimized run parts from the reference evaluator, and why.
struct Fault {
  enum class Cause {
    kPass,      ///< A rewrite changed what the graph computes.
    kKernel,    ///< A step's results do not follow from its inputs.
    kRounding,  ///< Nothing is wrong by itself, but small errors add up or are magnified.
  };

  Cause cause = Cause::kRounding;
  /// The name of the pass or kernel.
  std::string culprit;
  /// The first value that differs.
  std::string value;
  /// The operator that computes it, and the user's nodes for which that stands.
  std::string op_type;
  std::vector<std::string> source_nodes;
  Comparison comparison;
  /// Where `value` only misses an exact result: the later value that this changes.
  std::string changed_value;
  /// Set instead of a value when a pass leaves a graph that cannot run.
  std::string error;

  void locate_at(const Node& node) {
    op_type = node.op_type;
    source_nodes = node.origin.source_nodes;
  }
};

}  // namespace pellucid
