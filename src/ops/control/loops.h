#pragma once

#include "ops/control/control.h"

namespace pellucid {

/// Throws unless `condition` is one bool.
bool truth_of(const Tensor& condition);

// These take nodes and inputs that their rules have accepted. Each iteration passes a Checkpoint.

std::vector<Tensor> run_loop(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner);
std::vector<Tensor> run_scan(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner);
std::vector<Tensor> run_sequence_map(const Node& node, Inputs<Tensor> inputs,
                                     SubgraphRunner& runner);

}  // namespace pellucid
