#pragma once

#include <optional>

#include "cpu/lowering.h"
#include "cpu/packed/parameter.h"
#include "cpu/scaled_conversion.h"

namespace pellucid::cpu {

/// The result of a DequantizeLinear, for kernels that read floats.
struct Dequantized {
  /// Counts only by its axis and its block size.
  const Node* node = nullptr;
  ElementType type = ElementType::kUndefined;
  Parameter scales;
  Parameter zero_points;
  /// Set if the int8 kernel can do the work, and otherwise the reference kernel does.
  std::optional<ScaleSpread> spread;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const Dequantized& other) const;
};

}  // namespace pellucid::cpu
