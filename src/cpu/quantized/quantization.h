#pragma once

// What the lowerings of quantized operators share.

#include "cpu/lowering.h"
#include "cpu/scaled_conversion.h"
#include "kernels/integer/quantized.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {

kernels::Function rounding_to(const Grid& grid);

/// kernels::Scaling in a plan, for a dense tensor.
struct PlannedScaling {
  Address scales;
  Address zero_points;
  bool is_signed = false;
  ScaleSpread spread;
};

/// `floats` and `bytes` are dense, and lie alike.
void emit_quantize(const Operand& floats, const PlannedScaling& scaling, Address bytes,
                   const Target& target);
void emit_dequantize(const Operand& bytes, const PlannedScaling& scaling, Address floats,
                     const Target& target);

/// The address of `count` bytes of this value.
Address embed_int8(PlanBuilder& builder, uint8_t value, int64_t count = 1);

}  // namespace pellucid::cpu
