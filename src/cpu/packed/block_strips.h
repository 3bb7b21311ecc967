#pragma once

// The three parts of a kernels::BlockMatrix, each packed from a weight of its own.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Where the numbers of a matrix lie in a tensor, which holds no others.
struct NumberGrid {
  int64_t columns = 0;
  /// Of each column.
  int64_t count = 0;
  /// Whether a column's numbers lie together, or a row's.
  bool by_columns = true;
  /// Of each number, where a tensor of bytes has them packed by columns. Else 0.
  int packed_bits = 0;

  int64_t index(int64_t column, int64_t i) const {
    return by_columns ? column * count + i : i * columns + column;
  }
  bool operator==(const NumberGrid&) const = default;
};

/// The levels. Signed ones are raised by half their range.
struct LevelStrips {
  NumberGrid grid;
  int bits = 0;
  /// Of each column.
  int64_t words = 0;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool can_unpack(const Weight& /*weight*/) const { return true; }
  void unpack(const Tensor& packed, Tensor& plain, const kernels::Kernels& kernels) const;
  bool operator==(const LevelStrips&) const = default;
};

/// The scales or the zero points, in the narrowest type of float that holds them. Signed integers
/// are raised as the levels are.
struct BlockTableStrips {
  NumberGrid grid;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool can_unpack(const Weight& /*weight*/) const { return true; }
  void unpack(const Tensor& packed, Tensor& plain, const kernels::Kernels& kernels) const;
  bool operator==(const BlockTableStrips&) const = default;
};

/// What packing adds to an integer of this type.
int level_offset(ElementType type);

}  // namespace pellucid::cpu
