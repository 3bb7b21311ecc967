#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace pellucid {

/// The exponent and mantissa fields of |value| in a narrower IEEE-style format, rounded to nearest,
/// ties to even. The exponent has no upper bound: overflow and NaN are for the caller to settle.
constexpr int64_t rounded_magnitude(double value, int mantissa_bits, int bias) {
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  const auto bits = std::bit_cast<uint64_t>(value);
  const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023 + bias;
  const uint64_t significand = (bits & (kLeadingOne - 1)) | kLeadingOne;
  const int dropped = std::min(52 - mantissa_bits + std::max(1 - exponent, 0), 63);
  const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
  const uint64_t rounded = (significand + below_half + (significand >> dropped & 1)) >> dropped;
  // The leading one, and any carry from rounding, add to the exponent field.
  return (int64_t{std::max(exponent, 1) - 1} << mantissa_bits) + static_cast<int64_t>(rounded);
}

}  // namespace pellucid
