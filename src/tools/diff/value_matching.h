#pragma once

#include <vector>

#include "graph/graph.h"
#include "graph/rename.h"
#include "tools/diff/common_subsequence.h"

namespace pellucid {

/// How a graph's inputs and outputs are told apart: a model's by name, a subgraph's or a
/// function's by position.
enum class Interface { kNamed, kPositional };

struct Correspondence {
  /// Nodes of the same operator that stand in the same place.
  std::vector<MatchedPair> nodes;
  /// For values of the second graph: the name that the first has for the same thing, or a new one
  /// where the old is needed for another. No two values get one name, so a wrong guess can add to a
  /// diff but never hide a change.
  Renaming names;
};

/// Finds what corresponds in two graphs whose nodes are in structural_order().
Correspondence match_values(const Graph& first, const Graph& second, Interface interface);

}  // namespace pellucid
