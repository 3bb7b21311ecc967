#pragma once

#include "cpu/matmul/gemm.h"
#include "cpu/quantized/integer_input.h"
#include "cpu/quantized/integer_output.h"
#include "cpu/quantized/integer_weights.h"

namespace pellucid::cpu {

/// Int8 GEMMs, all of one size: a batch of them, or the groups of a convolution.
struct IntegerGemmBatch {
  /// Here `b` counts matrices.
  std::vector<GemmBatch::Member> members;

  /// Of the kind that the kernel takes, and a copy unless `depth` is made of runs of whole steps.
  IntegerInput a;
  /// Where A's rows start, from a member's `a` on, and where a row's bytes lie.
  Layout rows;
  Layout depth;

  /// Within `IntegerSource::operand`.
  Matrices b;
};

/// Packs B, and multiplies.
void emit_integer_gemms(IntegerGemmBatch gemms, const IntegerSource& b,
                        const PlannedIntegerOutput& c, const Target& target);

/// The multiply-adds that are worth a task: twice those of float32, as they take half the time or
/// less.
inline constexpr int64_t kInt8TaskWork = 400'000;

/// The columns of a product, cut into parts of whole panels.
struct ColumnParts {
  int64_t columns = 0;
  int64_t panel_columns = 1;
  int64_t count = 1;

  int64_t panels() const { return ceil_div(columns, panel_columns); }
  int64_t start(int64_t part) const {
    return std::min(columns, panels() * part / count * panel_columns);
  }
  kernels::PackedColumns of(const void* packed, int64_t part) const {
    return {packed, columns, start(part), start(part + 1) - start(part)};
  }
};

}  // namespace pellucid::cpu
