#pragma once

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// An Einsum that is a batch of matrix products of its two inputs, as they lie.
bool lower_einsum(const Node& node, const Target& target);

}  // namespace pellucid::cpu
