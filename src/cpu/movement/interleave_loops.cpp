#include "cpu/movement/interleave_loops.h"

namespace pellucid::cpu {

void interleave(const uint32_t* __restrict even, const uint32_t* __restrict odd, int64_t pairs,
                uint32_t* __restrict to) {
  for (int64_t i = 0; i < pairs; ++i) {
    to[2 * i] = even[i];
    to[2 * i + 1] = odd[i];
  }
}

}  // namespace pellucid::cpu
