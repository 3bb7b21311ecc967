#pragma once

#include <optional>
#include <span>

#include "analysis/fault.h"
#include "passes/optimizer.h"
#include "pellucid/session.h"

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

}  // namespace pellucid
