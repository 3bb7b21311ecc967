#pragma once

#include <string_view>

#include "cpu/quantized/product_terms.h"

namespace pellucid::cpu {

/// Whether it is a convolution of an image with one filter for each channel.
bool is_depthwise(const ProductTerms& terms, const Target& target);

/// For such a one. False, having planned nothing, unless its filters are constant, its sums are
/// scaled, and no int8 is added to them.
bool lower_integer_depthwise(const ProductTerms& terms, std::string_view result,
                             const Target& target);

}  // namespace pellucid::cpu
