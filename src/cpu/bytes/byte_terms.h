#pragma once

// Reads the arithmetic of fused nodes that go from int8 to int8.

#include <cmath>
#include <optional>
#include <span>
#include <string_view>

#include "cpu/lowering.h"
#include "kernels/bytes/bytes.h"

namespace pellucid::cpu {

/// What the bytes of a QuantizeLinear or DequantizeLinear with a Grid mean.
struct ByteScale {
  ByteScale(const Node& conversion, const Target& target);

  /// These bytes, in steps of `result`.
  kernels::ByteTerm in_steps_of(const ByteScale& result) const {
    return {step / result.step, zero, is_signed};
  }
  /// As QuantizeLinear, in the bytes' own type.
  int32_t quantize(float x) const;
  /// Results that are clamped to [least, most] before they are quantized.
  kernels::ByteResult result(float least = -HUGE_VALF, float most = HUGE_VALF) const;

  bool operator==(const ByteScale&) const = default;

  float step = 1;
  int32_t zero = 0;
  bool is_signed = false;
};

/// A fused::kQuantizedBinary.
struct ByteBinary {
  std::string_view a;
  std::string_view b;
  bool multiplies = false;
  kernels::ByteSum arithmetic;
};
/// Nothing if its scales are too far apart for the kernels.
std::optional<ByteBinary> byte_binary_of(const Node& node, const Target& target);

/// The 256 entries of a fused::kTable.
inline const Tensor& table_of(const Node& node) {
  return node.attributes.required<Tensor>("table");
}

/// The node of `body` that gives this value, or null.
const Node* producer_in(std::span<const Node> body, std::string_view name);

}  // namespace pellucid::cpu
