#pragma once

#include <span>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

// These take nodes that are neither fused nor hold subgraphs. Errors name the node.

/// Writes to outputs that the caller has allocated by the shape rule. `node` must outlive it.
Kernel reference_kernel(const Node& node);

/// Applies the shape rule, allocates the outputs and runs the reference kernel.
std::vector<Tensor> evaluate_node(const Node& node, Inputs<Tensor> inputs);
/// The same with a result of reference_kernel().
std::vector<Tensor> evaluate_node(const Node& node, Inputs<Tensor> inputs, const Kernel& kernel);

}  // namespace pellucid
