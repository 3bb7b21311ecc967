#pragma once

#include <span>
#include <vector>

#include "ops/operator.h"

namespace pellucid {

// These take nodes that are neither fused nor hold subgraphs. Errors name the node.

/// Runs the reference kernel into outputs that the caller has allocated by the shape rule.
void run_reference(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs);

/// Applies the shape rule, allocates the outputs and runs the reference kernel.
std::vector<Tensor> evaluate_node(const Node& node, Inputs<Tensor> inputs);

}  // namespace pellucid
