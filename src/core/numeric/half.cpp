#include "core/numeric/half.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/numeric/float_rounding.h"

namespace pellucid {
namespace {

constexpr uint16_t kSignBit = 0x8000;

/// Encodes a 16-bit IEEE-style float. Rounding straight from double avoids rounding twice.
template <int kMantissaBits>
uint16_t encode(double value) {
  constexpr int kBias = (1 << (14 - kMantissaBits)) - 1;
  constexpr int kInfinity = (2 * kBias + 1) << kMantissaBits;
  const int sign = std::signbit(value) ? kSignBit : 0;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | kInfinity | 1 << (kMantissaBits - 1));
  const int64_t magnitude = rounded_magnitude(value, kMantissaBits, kBias);
  return static_cast<uint16_t>(sign | std::min<int64_t>(magnitude, kInfinity));
}

}  // namespace

Float16 Float16::from(double value) { return {encode<10>(value)}; }

Float16::operator float() const {
  const int exponent = bits >> 10 & 0x1F;
  const int mantissa = bits & 0x3FF;
  float magnitude = 0;
  if (exponent == 0x1F) {
    using Limits = std::numeric_limits<float>;
    magnitude = mantissa == 0 ? Limits::infinity() : Limits::quiet_NaN();
  } else if (exponent == 0) {
    magnitude = static_cast<float>(mantissa) * 0x1p-24F;
  } else {
    magnitude = std::bit_cast<float>((exponent + 127 - 15) << 23 | mantissa << 13);
  }
  return (bits & kSignBit) != 0 ? -magnitude : magnitude;
}

Bfloat16 Bfloat16::from(double value) { return {encode<7>(value)}; }

Bfloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace pellucid
