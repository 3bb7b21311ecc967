#pragma once

// Numbers as text and back, for Cast. Neither depends on the locale.

#include "pellucid/tensor.h"

namespace pellucid {

/// Writes each number without an exponent, in the fewest digits that give it back; or as "NaN",
/// "INF" or "-INF". Floats narrower than float32 are written as that.
void print_numbers(const Tensor& numbers, Tensor& strings);

/// Reads each string exactly for an integer `type` where it is a whole number, and otherwise as a
/// float. The result has a wide type, from which it remains to be converted to `type`.
/// Throws kInvalidArgument for a string that is no number.
Tensor parse_numbers(const Tensor& strings, ElementType type);

}  // namespace pellucid
