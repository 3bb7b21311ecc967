#pragma once

// The lowerings of quantized operators. They follow lowering.h, but take values of any type.

#include "cpu/lowering.h"
#include "cpu/scaled_conversion.h"
#include "kernels/integer/quantized.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {

using Lower = bool (*)(const Node& node, const Target& target);

/// Null for a node that is none of them.
Lower quantized_lowering(const Node& node);

bool lower_quantized_gemm(const Node& node, const Target& target);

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
