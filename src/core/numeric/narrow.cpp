#include "core/numeric/narrow.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/numeric/convert.h"
#include "core/numeric/float_rounding.h"
#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

using enum ElementType;
using Limits = std::numeric_limits<float>;

/// A float with a sign and subnormals. All but the first three members are bit patterns.
struct SmallFloat {
  ElementType type;
  int mantissa_bits;
  int bias;
  int sign;
  int largest;
  /// Where this is the sign bit alone, there is no negative zero.
  int nan;
  /// What a larger magnitude becomes when it does not saturate.
  int overflow;

  constexpr bool has_infinity() const { return overflow > largest && overflow != nan; }
};

constexpr auto kFormats = std::to_array<SmallFloat>({
    {kFloat8E4M3Fn, 3, 7, 0x80, 0x7E, 0x7F, 0x7F},
    {kFloat8E4M3Fnuz, 3, 8, 0x80, 0x7F, 0x80, 0x80},
    {kFloat8E5M2, 2, 15, 0x80, 0x7B, 0x7E, 0x7C},
    {kFloat8E5M2Fnuz, 2, 16, 0x80, 0x7F, 0x80, 0x80},
    {kFloat6E2M3, 3, 1, 0x20, 0x1F, 0x0, 0x1F},
    {kFloat6E3M2, 2, 3, 0x20, 0x1F, 0x0, 0x1F},
    {kFloat4E2M1, 1, 1, 0x8, 0x7, 0x0, 0x7},
});

constexpr int kPowerBias = 127;
constexpr int kLargestPower = 0xFE;
constexpr int kPowerNan = 0xFF;

constexpr float power_of_two(int exponent) {
  return std::bit_cast<float>(exponent > -127 ? (exponent + 127) << 23 : 1 << (exponent + 149));
}

constexpr float decode(const SmallFloat& format, int code) {
  if (code == format.sign && code == format.nan) return Limits::quiet_NaN();
  const int magnitude = code & (format.sign - 1);
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  float value = static_cast<float>(magnitude - ((exponent - 1) << format.mantissa_bits)) *
                power_of_two(exponent - format.bias - format.mantissa_bits);
  if (magnitude > format.largest) {
    const bool is_infinite = format.has_infinity() && magnitude == format.overflow;
    value = is_infinite ? Limits::infinity() : Limits::quiet_NaN();
  }
  return (code & format.sign) != 0 ? -value : value;
}

using Table = std::array<float, 256>;

/// The value of each byte in each of kFormats, and then in float8_e8m0.
constexpr auto kTables = [] {
  std::array<Table, kFormats.size() + 1> tables{};
  for (int code = 0; code < 256; ++code) {
    for (size_t i = 0; i < kFormats.size(); ++i) tables[i][code] = decode(kFormats[i], code);
    tables.back()[code] = code == kPowerNan ? Limits::quiet_NaN() : power_of_two(code - kPowerBias);
  }
  return tables;
}();

size_t format_index(ElementType type) {
  return std::ranges::find(kFormats, type, &SmallFloat::type) - kFormats.begin();
}

int encode(const SmallFloat& format, double value, bool saturate) {
  const int sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | format.nan;
  const int64_t magnitude = rounded_magnitude(value, format.mantissa_bits, format.bias);
  if (magnitude > format.largest) return sign | (saturate ? format.largest : format.overflow);
  if (magnitude == 0 && format.nan == format.sign) return 0;
  return sign | static_cast<int>(magnitude);
}

int encode_power(double value, bool saturate, PowerRounding rounding) {
  if (std::isnan(value)) return kPowerNan;
  const double magnitude = std::abs(value);
  if (magnitude < 0x1p-127) return saturate ? 0 : kPowerNan;
  if (magnitude > 0x1p127) return saturate ? kLargestPower : kPowerNan;
  int exponent = 0;
  const double significand = 2 * std::frexp(magnitude, &exponent);
  const bool goes_up = (rounding == PowerRounding::kUp && significand > 1) ||
                       (rounding == PowerRounding::kNearest && significand >= 1.5);
  return exponent - 1 + kPowerBias + (goes_up ? 1 : 0);
}

/// The bits of an integer that is narrower than a byte.
struct IntegerFormat {
  explicit IntegerFormat(ElementType type)
      : mask((1 << stored_bits_of(type)) - 1),
        sign(kSetOf<kInt4, kInt2>.contains(type) ? mask / 2 + 1 : 0) {}

  int encode(double value, bool saturate) const {
    if (saturate) value = std::clamp<double>(value, -sign, mask - sign);
    // Larger magnitudes have no low bits.
    return std::abs(value) < 0x1p62 ? static_cast<int>(std::llrint(value) & mask) : 0;
  }
  int8_t decode(uint8_t code) const { return static_cast<int8_t>(((code & mask) ^ sign) - sign); }

  int mask;
  int sign;
};

/// Goes through `source` as `Wide`, in pieces that stay in the cache.
template <typename Wide, typename Encoder>
void encode_all(const Tensor& source, Tensor& target, Encoder encoder) {
  constexpr int64_t kPiece = 1024;
  std::array<Wide, kPiece> wide;
  for (int64_t start = 0; start < source.size(); start += kPiece) {
    const int64_t count = std::min(kPiece, source.size() - start);
    auto* first = const_cast<std::byte*>(source.data()) + byte_size_of(source.type(), start);
    Tensor piece = Tensor::view(kElementTypeOf<Wide>, {count}, wide.data());
    convert_into(Tensor::view(source.type(), {count}, first), piece);
    std::transform(wide.begin(), wide.begin() + count, target.data() + start,
                   [&](Wide value) { return static_cast<std::byte>(encoder(value)); });
  }
}

}  // namespace

void narrow_into(const Tensor& source, Tensor& target, bool saturate, PowerRounding rounding) {
  const ElementType type = target.type();
  if (!kNarrowTypes.contains(type)) fail_unsupported_type(type);
  if (type == kFloat8E8M0) {
    encode_all<double>(source, target,
                       [=](double value) { return encode_power(value, saturate, rounding); });
  } else if (kSmallFloats.contains(type)) {
    const SmallFloat format = kFormats[format_index(type)];
    encode_all<double>(source, target,
                       [=](double value) { return encode(format, value, saturate); });
  } else if (!saturate && kIntegers.kSet.contains(source.type())) {
    const int mask = IntegerFormat(type).mask;
    encode_all<uint8_t>(source, target, [=](uint8_t value) { return value & mask; });
  } else {
    const IntegerFormat format(type);
    encode_all<double>(source, target,
                       [=](double value) { return format.encode(value, saturate); });
  }
}

ElementType widened_type(ElementType narrow) {
  if (!kNarrowTypes.contains(narrow)) fail_unsupported_type(narrow);
  return kSmallFloats.contains(narrow) ? kFloat32 : kInt8;
}

void widen_into(const Tensor& source, Tensor& target) {
  const std::span codes(reinterpret_cast<const uint8_t*>(source.data()), source.size());
  if (widened_type(source.type()) == kFloat32) {
    const Table& table = kTables[format_index(source.type())];
    std::ranges::transform(codes, target.values<float>().begin(),
                           [&](uint8_t code) { return table[code]; });
  } else {
    const IntegerFormat format(source.type());
    std::ranges::transform(codes, target.values<int8_t>().begin(),
                           [=](uint8_t code) { return format.decode(code); });
  }
}

}  // namespace pellucid
