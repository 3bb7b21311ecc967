#pragma once

// What a reference kernel takes beyond its tensors, for the limit on memory.

#include <span>

#include "ops/schema/operator.h"

namespace pellucid {

/// Before the kernel runs, in a TableScope. Throws unless there is room for its results in double
/// precision, and for the characters that it is likely to write.
void require_kernel_room(const Node& node, Inputs<Tensor> inputs, std::span<const Tensor> outputs);

/// Afterwards: has the outputs' new strings count as held.
void count_new_strings(const Operator& op, Inputs<Tensor> inputs, std::span<Tensor> outputs);

}  // namespace pellucid
