#pragma once

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// DepthToSpace and SpaceToDepth, as one strided copy.
bool lower_block_moving(const Node& node, const Target& target);

}  // namespace pellucid::cpu
