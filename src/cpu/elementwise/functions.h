#pragma once

#include <optional>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// The function that a node applies to each element of its first input, if the kernels have it and
/// its parameters are known.
std::optional<kernels::Function> function_of(const Node& node, PlanBuilder& builder);

/// The operation with which a node combines its inputs, from left to right.
std::optional<kernels::Binary> operation_of(const Node& node);

}  // namespace pellucid::cpu
