#pragma once

#include <span>

namespace pellucid {

/// Whether the weights are whole numbers, or small multiples of one power of two, as in a filter
/// that counts, a Sobel or a binomial one. Their products with whole numbers add up without
/// rounding.
template <typename T>
bool has_exact_sums(std::span<const T> weights);

}  // namespace pellucid
