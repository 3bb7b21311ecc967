#pragma once

// Lowerings of the operators that read or write at places that another tensor gives. Each follows
// Backend::lower().

#include "cpu/lowering.h"

namespace pellucid::cpu {

bool lower_gather(const Node& node, const Target& target);
bool lower_gather_elements(const Node& node, const Target& target);
bool lower_gather_nd(const Node& node, const Target& target);
bool lower_grid_sample(const Node& node, const Target& target);
bool lower_scatter_elements(const Node& node, const Target& target);
bool lower_scatter_nd(const Node& node, const Target& target);
bool lower_trilu(const Node& node, const Target& target);

}  // namespace pellucid::cpu
