#pragma once

#include "cpu/blocks/block_weights.h"
#include "cpu/matmul/epilogue.h"

namespace pellucid::cpu {

/// C = epilogue(A B), for a B that is quantized by blocks. A and C are row-major.
struct BlockProduct {
  int64_t rows = 0;
  Blocking blocking;
  Address a;
  PlannedBlocks b;
  Address c;
  PlannedEpilogue epilogue;
};

// Both cut C into tiles for the threads. The depth is never cut, so no result depends on those.

/// With A rounded to int8 by blocks.
void emit_rounded_product(const BlockProduct& product, const Target& target);
/// In float32.
void emit_float_product(const BlockProduct& product, const Target& target);

}  // namespace pellucid::cpu
