#pragma once

// Inference through subgraphs. `outer` describes all that they capture, and `loops` counts the
// loops around them.

#include <span>
#include <vector>

#include "ops/shapes/inference.h"

namespace pellucid {

struct ControlFacts {
  std::vector<Fact> outputs;
  /// What holds for the body's inputs in every iteration.
  std::vector<Fact> body_inputs;
};

/// For an If, Loop, Scan or SequenceMap that infer_node() has accepted. Errors name the node.
ControlFacts infer_control(const Node& node, Inputs<Fact> inputs, const Facts& outer,
                           int loops = 0);

/// What the body of such a node, other than an If, reads in its first iteration.
std::vector<Fact> first_body_inputs(const Node& node, Inputs<Fact> inputs);

/// The outputs of a subgraph whose first inputs are `inputs`. It makes no new symbols.
std::vector<Fact> infer_subgraph(const Graph& graph, std::span<const Fact> inputs,
                                 const Facts& outer, int loops = 0);

}  // namespace pellucid
