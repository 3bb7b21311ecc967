#pragma once

// The right-hand side of an int8 GEMM, in the form that its kernel reads.

#include "cpu/packed/float_panels.h"
#include "cpu/packed/parameter.h"
#include "kernels/integer/quantized.h"

namespace pellucid::cpu {

/// Where the parts of kernels::IntegerWeights lie in a packed matrix, in bytes.
class IntegerLayout {
 public:
  IntegerLayout() = default;
  IntegerLayout(int64_t lanes, int64_t depth, int64_t columns);

  /// With as many extra steps as any weights can need.
  int64_t most_bytes() const { return most_bytes_; }

  /// Packs the matrix at `from`, and returns how many bytes it took. `zero_points` are of its
  /// columns, `zero_point_stride` apart.
  int64_t pack(const Matrices& matrices, const uint8_t* from, bool is_signed,
               const uint8_t* zero_points, int64_t zero_point_stride, std::byte* to) const;
  /// Adds the signed weights to the bytes of the matrix at `to`.
  void add_weights(const std::byte* packed, const Matrices& matrices, uint8_t* to) const;
  kernels::IntegerWeights view(const std::byte* packed) const;

  bool operator==(const IntegerLayout&) const = default;

 private:
  int64_t step_offset(int64_t vector, int64_t step) const;

  int64_t lanes_ = 0;
  int64_t depth_ = 0;
  int64_t vectors_ = 0;
  // The steps come first.
  int64_t column_sums_ = 0;
  int64_t zero_points_ = 0;
  int64_t first_extras_ = 0;
  int64_t has_zero_points_ = 0;
  int64_t extras_ = 0;
  int64_t most_bytes_ = 0;
};

/// The matrices lie IntegerLayout::most_bytes() apart.
struct Int8Panels {
  IntegerLayout layout;
  Matrices matrices;
  bool is_signed = false;
  /// None, one, one for each column, or one for each column of each matrix.
  int64_t zero_point_count = 0;
  /// For pack().
  Parameter constant_zero_points;

  int64_t most_bytes() const { return std::ssize(matrices.offsets) * layout.most_bytes(); }
  /// Returns where the last matrix ends.
  int64_t pack_into(const uint8_t* from, const uint8_t* zero_points, std::byte* to) const;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool can_unpack(const Weight& weight) const { return matrices.size() == weight.size(); }
  void unpack(const Tensor& packed, Tensor& plain, const kernels::Kernels& kernels) const;
  bool operator==(const Int8Panels&) const = default;
};

}  // namespace pellucid::cpu
