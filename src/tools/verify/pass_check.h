#pragma once

#include <optional>
#include <span>

#include "passes/optimizer.h"
#include "pellucid/session.h"
#include "tools/verify/fault.h"
#include "tools/verify/graph_values.h"

namespace pellucid {

/// A graph, and how it was optimized.
struct Recipe {
  const Graph& source;
  OptimizerOptions options;
  std::span<const Pass> passes;
};

/// Holds the optimized graph against the source, from each value that both have to the next, and
/// finds by bisection the pass with which they part. Every graph runs on the reference evaluator,
/// so no kernel has a part in the answer.
std::optional<Fault> find_faulty_pass(const Recipe& recipe, const Feeds& feeds,
                                      Tolerance tolerance);

/// Finds the pass that made a formula round where the source's is exact, if a jump such as Floor
/// shows that in `computed`, the values of a run whose steps are all right. The reference kernels
/// round too little to show it themselves.
std::optional<Fault> find_inexact_pass(const Recipe& recipe, const Feeds& feeds,
                                       const Values& computed);

}  // namespace pellucid
