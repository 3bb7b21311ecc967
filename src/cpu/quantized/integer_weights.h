#pragma once

// The right-hand side of an int8 GEMM, in the form that its kernel reads.

#include <string_view>

#include "cpu/matmul/packing.h"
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
  kernels::IntegerWeights view(const std::byte* packed) const;

 private:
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

struct PackedIntegers {
  IntegerLayout layout;
  Address address;

  kernels::IntegerWeights matrix(const Frame& frame, int64_t index) const {
    return layout.view(frame.at<std::byte>(address) + index * layout.most_bytes());
  }
};

/// Values of bytes that are about to be packed. The name of the zero points may be empty. There is
/// one of them, one for each column, or one for each column of each matrix.
struct IntegerSource {
  IntegerSource(std::string_view values, std::string_view zero_points, const Target& target);

  /// Both null unless both are known.
  const Tensor* constant = nullptr;
  const Tensor* constant_zero_points = nullptr;
  /// Row-major. For a constant it is only a layout.
  Operand operand;
  Address zero_points_address;
  int64_t zero_point_count = 0;
};

/// Packs now if the source is constant, and otherwise in each run.
PackedIntegers plan_integer_packing(const IntegerSource& source, Matrices matrices,
                                    const Target& target);

}  // namespace pellucid::cpu
