#pragma once

#include <bit>

#include "gpu/device/kernels/portable.h"

namespace pellucid::gpu {

/// Divides by a multiplication and a shift, since a GPU has no instruction for it. The divisor and
/// the dividends are at most kMostElements. The method is Granlund and Montgomery's.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)),
        shift_(std::bit_width(value_ - 1)),
        factor_(static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

  PELLUCID_HOST_DEVICE uint32_t value() const { return value_; }

  /// Divides `number` in place, and returns the remainder.
  PELLUCID_HOST_DEVICE uint32_t split(uint32_t& number) const {
    const auto high = static_cast<uint32_t>(uint64_t{number} * factor_ >> 32);
    const uint32_t quotient = (high + number) >> shift_;
    const uint32_t remainder = number - quotient * value_;
    number = quotient;
    return remainder;
  }

 private:
  uint32_t value_ = 1;
  uint32_t shift_ = 0;
  uint32_t factor_ = 1;
};

inline constexpr int kMostAxes = 8;

/// An operand's strides along the axes of a Grid.
using Steps = std::array<int64_t, kMostAxes>;

/// The axes along which a launch numbers its elements, innermost first.
struct Grid {
  using Place = std::array<uint32_t, kMostAxes>;

  int axes = 0;
  uint32_t count = 1;
  std::array<Divisor, kMostAxes> sizes;

  // The loops have a fixed length, so that they unroll and a place stays in registers.

  PELLUCID_HOST_DEVICE Place place_of(uint32_t element) const {
    Place place{};
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis == axes) break;
      place[axis] = sizes[axis].split(element);
    }
    return place;
  }

  PELLUCID_HOST_DEVICE int64_t offset(const Place& place, const Steps& steps) const {
    int64_t sum = 0;
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis == axes) break;
      sum += place[axis] * steps[axis];
    }
    return sum;
  }
};

}  // namespace pellucid::gpu
