// Powers and angles of float32, without branches or tables, so that the compiler makes vectors of
// them.

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/typed/element_loops.h"

namespace pellucid::cpu {
namespace {

/// The lowest power's coefficient comes first. Even and odd powers are two chains, half as long.
template <typename T, size_t kCount>
T polynomial_at(T x, const std::array<T, kCount>& coefficients) {
  static_assert(kCount % 2 == 0);
  const T square = x * x;
  T even = coefficients[kCount - 2];
  T odd = coefficients[kCount - 1];
  for (size_t i = kCount - 2; i > 0; i -= 2) {
    even = even * square + coefficients[i - 2];
    odd = odd * square + coefficients[i - 1];
  }
  return even + odd * x;
}

/// The last bits of its sum with a small number are the nearest integer.
constexpr double kRounder = 0x1.8p52;

/// Of a positive normal number, within 5e-11 of the result.
double binary_logarithm(double x) {
  constexpr auto kLeast = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr auto kOne = std::bit_cast<uint64_t>(1.0);
  const auto bits = std::bit_cast<uint64_t>(x);
  // x = 2^(field - 1023) m, with m between the roots of 1/2 and of 2.
  const uint64_t field = (bits + (kOne - kLeast)) >> 52;
  const auto m = std::bit_cast<double>(bits - (field << 52) + kOne);
  const double exponent =
      std::bit_cast<double>(std::bit_cast<uint64_t>(kRounder) + field) - (kRounder + 1023);
  // The series of 2 atanh(s).
  constexpr double kTwice = 2 * std::numbers::log2e;
  constexpr std::array kSeries{kTwice, kTwice / 3, kTwice / 5, kTwice / 7, kTwice / 9, kTwice / 11};
  const double s = (m - 1) / (m + 1);
  return exponent + s * polynomial_at(s * s, kSeries);
}

/// For |x| up to 1000, within 1e-11 of the result.
double power_of_two(double x) {
  constexpr std::array kSeries{1.0,       1.0,       1.0 / 2,    1.0 / 6,     1.0 / 24,
                               1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880};
  const double rounded = x + kRounder;
  const double rest = polynomial_at((x - (rounded - kRounder)) * std::numbers::ln2, kSeries);
  return std::bit_cast<double>(std::bit_cast<uint64_t>(rest) +
                               (std::bit_cast<uint64_t>(rounded) << 52));
}

constexpr float kRightAngle = std::numbers::pi_v<float> / 2;

/// The arc sine of a magnitude up to 1/2. Of a larger one, half of what that lacks of a right
/// angle.
[[gnu::always_inline]] inline float small_angle(float magnitude) {
  // Taylor's series of (asin(z) / z - 1) / z^2, in z^2.
  constexpr std::array kSeries{1.0F / 6,     3.0F / 40,      15.0F / 336,    105.0F / 3456,
                               63.0F / 2816, 231.0F / 13312, 143.0F / 10240, 6435.0F / 557056};
  const float half_rest = (1 - magnitude) / 2;
  const float square = half_rest < magnitude * magnitude ? half_rest : magnitude * magnitude;
  const float root = std::sqrt(half_rest);
  const float z = magnitude < root ? magnitude : root;
  return z + z * square * polynomial_at(square, kSeries);
}

}  // namespace

/// Computed in double to well within float32's last place, so that exact powers are exact.
bool powers(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict x = static_cast<const float*>(inputs[0]);
  const auto* __restrict y = static_cast<const float*>(inputs[1]);
  auto* __restrict result = static_cast<float*>(output);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();

  // Several short loops keep more elements in flight than one long one.
  std::array<double, kMostLooped> logarithms;
  for (int64_t i = 0; i < count; ++i) {
    constexpr double kBeyondFloats = 200;
    const double logarithm = y[i] * binary_logarithm(std::abs(x[i]));
    logarithms[i] =
        std::abs(logarithm) < kBeyondFloats ? logarithm : std::copysign(kBeyondFloats, logarithm);
  }
  for (int64_t i = 0; i < count; ++i) result[i] = static_cast<float>(power_of_two(logarithms[i]));

  int32_t all_usual = -1;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_usual = (x[i] > 0) & (x[i] + std::abs(y[i]) < kInfinity);
    all_usual &= is_usual ? -1 : 0;
  }
  if (all_usual != 0) return true;

  int32_t all_finite = -1;
  for (int64_t i = 0; i < count; ++i) {
    const float base = x[i];
    const float exponent = y[i];
    const bool is_whole = std::rint(exponent) == exponent;
    const bool is_odd = is_whole & (std::rint(exponent / 2) != exponent / 2);
    const float of_zero = exponent > 0 ? 0 : exponent < 0 ? kInfinity : 1;
    const float computed = result[i];
    const float magnitude = base == 0 ? of_zero : computed;
    const float power = std::copysign(magnitude, is_odd ? base : 1);
    const bool is_complex = (base < 0) & !is_whole;
    result[i] = is_complex ? std::numeric_limits<float>::quiet_NaN() : power;
    all_finite &= std::abs(base) / 2 + std::abs(exponent) / 2 < kInfinity ? -1 : 0;
  }
  for (int64_t i = 0; all_finite == 0 && i < count; ++i) {
    if (!std::isfinite(x[i]) || !std::isfinite(y[i])) {
      result[i] = static_cast<float>(std::pow(double{x[i]}, double{y[i]}));
    }
  }
  return true;
}

bool arc_sines(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict x = static_cast<const float*>(inputs[0]);
  auto* __restrict y = static_cast<float*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const float angle = small_angle(std::abs(x[i]));
    y[i] = std::copysign(std::abs(x[i]) > 0.5F ? kRightAngle - 2 * angle : angle, x[i]);
  }
  return true;
}

bool arc_cosines(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict x = static_cast<const float*>(inputs[0]);
  auto* __restrict y = static_cast<float*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const float angle = std::copysign(small_angle(std::abs(x[i])), x[i]);
    const float outer = (x[i] < 0 ? 2 * kRightAngle : 0) + 2 * angle;
    y[i] = std::abs(x[i]) > 0.5F ? outer : kRightAngle - angle;
  }
  return true;
}

}  // namespace pellucid::cpu
