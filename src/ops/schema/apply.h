#pragma once

// An operator applied to a node: the steps that inference and evaluation share. Their errors do not
// name the node.

#include <span>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

/// Checks the signature and applies the shape rule. An input of unknown type makes the outputs
/// unknown.
std::vector<Fact> apply_rule(const Operator& op, const Node& node, Inputs<Fact> inputs);

/// The reference kernel, which is skipped when every output is empty.
Kernel bind_kernel(const Operator& op, const Node& node);

/// Tensors as the facts describe them. Only an output that the node leaves out may be not concrete.
std::vector<Tensor> allocate_outputs(const Node& node, std::span<const Fact> facts);

/// The node's arithmetic, from concrete facts. 0 where the operator has no rule for it.
int64_t flops_of(const Operator& op, const Node& node, Inputs<Fact> inputs,
                 std::span<const Fact> outputs);

}  // namespace pellucid
