#pragma once

#include <cstdint>

namespace pellucid::cpu {

/// Writes even[0], odd[0], even[1] and so on: `pairs` of each.
void interleave(const uint32_t* even, const uint32_t* odd, int64_t pairs, uint32_t* to);

}  // namespace pellucid::cpu
