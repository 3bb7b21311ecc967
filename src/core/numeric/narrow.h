#pragma once

// The element types of kNarrowTypes: floats of 8 bits or fewer, and integers of 4 or 2.

#include "pellucid/tensor.h"

namespace pellucid {

/// How a number becomes a power of two, which is all that float8_e8m0 holds. Nearest ties go up.
enum class PowerRounding { kUp, kDown, kNearest };

/// Rounds `source`, of any type but strings, into a narrow `target` of equal size: to nearest, ties
/// to even. With `saturate`, what lies beyond the type's range becomes its nearest finite value.
/// Without, it becomes infinity, or else NaN, in a float8, and an integer keeps its low bits.
/// Types without NaN take 0 for it. float6 and float4 always saturate, and float8_e8m0 ignores
/// the sign.
void narrow_into(const Tensor& source, Tensor& target, bool saturate,
                 PowerRounding rounding = PowerRounding::kUp);

/// The type that holds every value of a narrow one: float32 or int8.
ElementType widened_type(ElementType narrow);

/// Fills `target`, which has the size and the widened_type() of `source`.
void widen_into(const Tensor& source, Tensor& target);

}  // namespace pellucid
