#pragma once

// Arithmetic on single elements as the reference kernels define it: integers wrap around, and NaN
// passes through.

#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"

namespace pellucid {

/// The floating-point types of most operators.
inline constexpr TypeSet kReals = kFloats + kHalfTypes;
/// The integer types of the operators that accumulate.
inline constexpr Types<int32_t, int64_t, uint32_t, uint64_t> kWideIntegers;

inline constexpr auto kAdd = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
};

inline constexpr auto kSubtract = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
  } else {
    return a - b;
  }
};

inline constexpr auto kMultiply = []<typename T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  } else {
    return a * b;
  }
};

inline constexpr auto kNegate = []<typename T>(T x) -> T {
  if constexpr (std::is_integral_v<T>) {
    return kSubtract(T{0}, x);
  } else {
    return -x;
  }
};

template <typename T>
constexpr bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return __builtin_isnan(x);
  } else {
    return false;
  }
}

inline constexpr auto kMaximum = []<typename T>(T a, T b) { return a < b || is_nan(b) ? b : a; };
inline constexpr auto kMinimum = []<typename T>(T a, T b) { return b < a || is_nan(b) ? b : a; };

/// The maximum of no values.
template <typename T>
inline constexpr T kBottom =
    std::numeric_limits<T>::has_infinity ? static_cast<T>(-std::numeric_limits<T>::infinity())
                                         : std::numeric_limits<T>::lowest();
/// The minimum of no values.
template <typename T>
inline constexpr T kTop = std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity()
                                                               : std::numeric_limits<T>::max();

/// The reverse of to_doubles(): rounds `values` into a tensor of their size.
inline void store_doubles(std::vector<double> values, Tensor& target) {
  convert_into(Tensor::view(kElementTypeOf<double>, target.shape(), values.data()), target);
}

}  // namespace pellucid
