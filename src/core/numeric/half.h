#pragma once

#include <cstdint>

#include "pellucid/element_type.h"

namespace pellucid {

/// IEEE binary16. A storage type: arithmetic happens in float.
struct Float16 {
  uint16_t bits = 0;

  /// Rounds to nearest, ties to even.
  static Float16 from(double value);
  explicit operator float() const;
};

/// The upper half of a float. A storage type: arithmetic happens in float.
struct Bfloat16 {
  uint16_t bits = 0;

  /// Rounds to nearest, ties to even.
  static Bfloat16 from(double value);
  explicit operator float() const;
};

template <>
inline constexpr ElementType kElementTypeOf<Float16> = ElementType::kFloat16;
template <>
inline constexpr ElementType kElementTypeOf<Bfloat16> = ElementType::kBfloat16;

}  // namespace pellucid
