#pragma once

// What onnxruntime's MatMulNBits and GatherBlockQuantized and their kernels agree on. A weight is
// (level - zero point) * scale, where a block of neighbouring levels shares the last two.

#include <cstddef>
#include <cstdint>

#include "core/tensor/shape.h"
#include "ops/math/reference_gemm.h"
#include "ops/schema/operator.h"

namespace pellucid {

/// The number at `index` in a row of numbers of 2, 4 or 8 bits, the first in a byte's lowest bits.
inline int packed_number(const uint8_t* row, int64_t index, int bits) {
  const auto bit = static_cast<uint64_t>(index * bits);
  return row[bit / 8] >> bit % 8 & ((1 << bits) - 1);
}

/// A matrix whose columns are cut into blocks.
struct Blocking {
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block = 0;
  int bits = 0;

  /// Of one column. The last may be partial.
  int64_t blocks() const { return (depth - 1) / block + 1; }
  /// Of one column's packed zero points.
  int64_t zero_point_bytes() const { return ceil_div(blocks() * bits, 8); }
  int middle_level() const { return 1 << (bits - 1); }
  bool operator==(const Blocking&) const = default;
};

namespace matmul_nbits {

enum Input : size_t { kActivations, kLevels, kScales, kZeroPoints, kGroups, kBias };

/// Throws for attributes that describe no such matrix.
Blocking blocking_of(const Node& node);

/// Whether each block of activations is first rounded to multiples of its largest magnitude / 127.
bool rounds_activations(const Node& node);

/// Decodes the weights. `inputs` must outlive the result.
ColumnReader reader(const Blocking& b, Inputs<Tensor> inputs);

}  // namespace matmul_nbits

namespace gather_block_quantized {

enum Input : size_t { kLevels, kIndices, kScales, kZeroPoints };

}  // namespace gather_block_quantized

}  // namespace pellucid
