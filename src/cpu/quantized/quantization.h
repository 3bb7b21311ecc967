#pragma once

// What the lowerings of quantized operators share.

#include "cpu/lowering.h"
#include "kernels/integer/quantized.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {

kernels::Function rounding_to(const Grid& grid);

/// The address of `count` bytes of this value.
Address embed_int8(PlanBuilder& builder, uint8_t value, int64_t count = 1);

}  // namespace pellucid::cpu
