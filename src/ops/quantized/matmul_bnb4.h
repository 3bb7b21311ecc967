#pragma once

// com.microsoft MatMulBnb4: a product with the 4-bit weights of bitsandbytes. A weight is an entry
// of a table of 16, times the largest magnitude in its block. Blocks run through the flattened
// matrix, so they may straddle its rows.

#include <array>
#include <cstddef>
#include <cstdint>

#include "ops/math/reference_gemm.h"
#include "ops/schema/operator.h"

namespace pellucid {

struct Bnb4Matrix {
  enum Input : size_t { kInput, kCodes, kAbsmax };

  /// Throws for attributes that make no sense.
  static Bnb4Matrix of(const Node& node);

  /// Decodes the weights from the node's inputs.
  ColumnReader reader(const Tensor& codes, const Tensor& absmax) const;

  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block_size = 0;
  /// Whether a column's weights lie side by side, as they do but in a backward pass.
  bool is_transposed = true;
  const std::array<float, 16>* table = nullptr;
};

}  // namespace pellucid
