#pragma once

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// The operators between booleans and floats: comparisons, Where, and Cast.
bool lower_mask(const Node& node, const Target& target);

}  // namespace pellucid::cpu
