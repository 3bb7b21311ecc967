#pragma once

#include "cpu/matmul/gemm.h"
#include "cpu/quantized/integer_weights.h"
#include "cpu/quantized/quantization.h"

namespace pellucid::cpu {

/// Int8 GEMMs, all of one size: a batch of them, or the groups of a convolution.
struct IntegerGemmBatch {
  /// Here `b` counts matrices.
  std::vector<GemmBatch::Member> members;

  /// Where A's rows start, from a member's `a` on, and where a row's bytes lie.
  Address a;
  Layout rows;
  Layout depth;
  bool a_is_signed = false;
  Address a_zero_point;

  PackedIntegers b;
  int64_t columns = 0;
  Address c;
  int64_t c_stride = 0;

  // As in kernels::IntegerGemm, by channel. Each may be nowhere.
  Address offsets;
  Address factor;
  Address scales;
  bool scales_repeat = true;
  PlannedEpilogue epilogue;

  /// Whether C receives bytes. Their scale is then the kernel's divisor.
  bool gives_int8 = false;
  PlannedScaling result;

  /// Rounds a block of results, which count steps of the bytes, into C from `offset` on.
  void store_int8(const Frame& frame, const kernels::QuantizedKernels& kernels,
                  const kernels::Block& steps, int64_t offset, int64_t stride) const;
};

/// One for an address that is nowhere.
inline float value_or_one(const Frame& frame, Address address) {
  const float* value = frame.at(address);
  return value == nullptr ? 1 : *value;
}

/// Between bytes and the integers that they stand for.
kernels::Scaling unit_scaling(const uint8_t* zero_point, bool is_signed);

/// A is read in place if its rows are unsigned whole steps; else each task gathers its rows first.
void emit_integer_gemms(IntegerGemmBatch gemms, const Target& target);

}  // namespace pellucid::cpu
