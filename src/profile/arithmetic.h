#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace pellucid {

/// What a step's multiplications take. Its inputs and outputs may have other types.
enum class Arithmetic {
  kFloat32,
  kTf32,  ///< A GPU may cut the factors to 10 bits of fraction.
  kFloat16,
  kInt16,
  kInt8,
};

/// Indexed by Arithmetic.
inline constexpr auto kArithmeticNames =
    std::to_array<std::string_view>({"float32", "tf32", "float16", "int16", "int8"});

constexpr std::string_view name_of(Arithmetic arithmetic) {
  return kArithmeticNames.at(static_cast<size_t>(arithmetic));
}

}  // namespace pellucid
