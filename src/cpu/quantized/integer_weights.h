#pragma once

// Plans the packing of the right-hand side of an int8 GEMM.

#include <string_view>

#include "cpu/matmul/packing.h"
#include "cpu/packed/int8_panels.h"

namespace pellucid::cpu {

struct PackedIntegers {
  Address address;
  int64_t matrix_bytes = 0;

  const std::byte* matrix(const Frame& frame, int64_t index) const {
    return frame.at<std::byte>(address) + index * matrix_bytes;
  }
};

/// Values of bytes that are about to be packed. The name of the zero points may be empty. There is
/// one of them, one for each column, or one for each column of each matrix.
struct IntegerSource {
  /// Filters are row-major, and matrices stay as they lie.
  IntegerSource(std::string_view values, std::string_view zero_points, bool are_filters,
                const Target& target);

  /// Neither is set unless both are known.
  Weight constant;
  Parameter constant_zero_points;
  /// For a constant it is only a layout.
  Operand operand;
  Address zero_points_address;
  int64_t zero_point_count = 0;
};

/// Packs now if the source is constant, and otherwise in each run. `run` is as in Int8Panels.
PackedIntegers plan_integer_packing(const IntegerSource& source, Matrices matrices, int64_t run,
                                    const Target& target);

}  // namespace pellucid::cpu
