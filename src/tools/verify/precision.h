#pragma once

#include <limits>
#include <optional>

#include "core/tensor/element_types.h"
#include "tools/verify/comparison.h"

namespace pellucid {

struct TypePrecision {
  double tolerance = 0;
  /// Below this, rounding errors no longer shrink with the numbers.
  double least_normal = 0;
  /// The largest relative error of rounding to the type.
  double half_unit = 0;
};

/// None for a type that must match exactly. The 16-bit types get four units in the last place.
inline std::optional<TypePrecision> precision_of(ElementType type) {
  switch (type) {
    case kElementTypeOf<float>:
      return TypePrecision{kDefaultTolerance, std::numeric_limits<float>::min(), 0x1p-24};
    case kElementTypeOf<double>:
      return TypePrecision{kDefaultTolerance, std::numeric_limits<double>::min(), 0x1p-53};
    case kElementTypeOf<Float16>:
      return TypePrecision{0x1p-8, 0x1p-14, 0x1p-11};
    case kElementTypeOf<Bfloat16>:
      return TypePrecision{0x1p-5, std::numeric_limits<float>::min(), 0x1p-8};
    default:
      return std::nullopt;
  }
}

}  // namespace pellucid
