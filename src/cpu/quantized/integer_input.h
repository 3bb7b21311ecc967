#pragma once

// The left-hand side of an int8 GEMM or convolution, as its kernel reads it.

#include <span>

#include "cpu/lowering.h"
#include "ops/shapes/window.h"

namespace pellucid::cpu {

struct IntegerInput {
  /// Signed or unsigned, as its type says.
  Operand bytes;
  Address zero_point;
  /// The bits in which the zero point's byte differs from its counterpart among `bytes`.
  uint8_t flip = 0;

  bool is_signed() const { return bytes.type == ElementType::kInt8; }
  uint8_t zero_byte(const Frame& frame) const { return *frame.at<uint8_t>(zero_point) ^ flip; }
  int32_t zero(const Frame& frame) const {
    return is_signed() ? int32_t{static_cast<int8_t>(zero_byte(frame))} : zero_byte(frame);
  }

  /// A copy of dense bytes with the same meaning, followed by kernels::kInputSlack.
  IntegerInput copied(bool as_signed, const Target& target) const;
  /// The same for a batch of images that is dense with its channels innermost or in planes. The
  /// copy has them innermost, and the window's padding made real.
  IntegerInput padded(std::span<const WindowAxis> window, bool as_signed,
                      const Target& target) const;
};

}  // namespace pellucid::cpu
