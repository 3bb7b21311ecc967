#pragma once

// Plans the packing of the right-hand side of an int8 GEMM.

#include <string_view>

#include "cpu/matmul/packing.h"
#include "cpu/packed/int8_panels.h"

namespace pellucid::cpu {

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

  /// Neither is set unless both are known.
  Weight constant;
  Parameter constant_zero_points;
  /// Row-major. For a constant it is only a layout.
  Operand operand;
  Address zero_points_address;
  int64_t zero_point_count = 0;
};

/// Packs now if the source is constant, and otherwise in each run.
PackedIntegers plan_integer_packing(const IntegerSource& source, Matrices matrices,
                                    const Target& target);

}  // namespace pellucid::cpu
