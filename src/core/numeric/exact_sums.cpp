#include "core/numeric/exact_sums.h"

#include <algorithm>
#include <cmath>

namespace pellucid {

template <typename T>
bool has_exact_sums(std::span<const T> weights) {
  // Half of a float's digits. Trained weights have finer ones, also when they are bfloat16.
  constexpr int kDigits = 12;
  // The unit only grows with the largest weight, so trained weights are told apart after a few.
  T largest = 0;
  const auto is_multiple = [&](T weight) {
    largest = std::max(largest, std::abs(weight));
    if (weight == std::trunc(weight)) return true;
    int exponent = 0;
    std::frexp(largest, &exponent);
    const T units = std::ldexp(weight, kDigits - exponent);
    return units != 0 && units == std::trunc(units);
  };
  if (!std::ranges::all_of(weights, is_multiple)) return false;
  // Again, to judge the first weights by the largest of all.
  return std::ranges::all_of(weights, is_multiple);
}

template bool has_exact_sums(std::span<const float>);
template bool has_exact_sums(std::span<const double>);

}  // namespace pellucid
