#pragma once

// The inner loops of elementwise operators. Each function gives null for types that it has none
// for.

#include <cstdint>

#include "pellucid/element_type.h"

namespace pellucid::cpu {

/// The most elements that one call of a loop gets.
inline constexpr int64_t kMostLooped = 2048;

/// Computes `count` elements from as many of each input, none of which overlaps the output. False
/// if an integer was to be divided by zero.
using ElementLoop = bool (*)(const void* const* inputs, void* output, int64_t count);

enum class ElementFunction {
  kAbs,
  kAcos,
  kAnd,
  kAsin,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kCeil,
  kClip,
  kCube,
  kDifference,
  kEqual,
  kFloor,
  kIsInf,
  kIsNan,
  kLess,
  kLessOrEqual,
  kMax,
  kMin,
  kModulo,  ///< Has the sign of the divisor.
  kNeg,
  kNot,
  kOr,
  kPow,
  kPowHalf,  ///< Differs from kSqrt at -0 and -infinity.
  kProduct,
  kQuotient,
  kReciprocal,
  kRemainder,  ///< Has the sign of the dividend.
  kRound,
  kSign,
  kSoftsign,
  kSqrt,
  kSquare,
  kSum,
  kXor,
};

/// For inputs that all have `type`.
ElementLoop function_loop(ElementFunction function, ElementType type);
ElementLoop cast_loop(ElementType from, ElementType to);
/// Where, for values of `type`.
ElementLoop choice_loop(ElementType type);

// Of float32.
bool arc_cosines(const void* const* inputs, void* output, int64_t count);
bool arc_sines(const void* const* inputs, void* output, int64_t count);
bool powers(const void* const* inputs, void* output, int64_t count);

/// Writes rows without gaps. With `repeats`, each row of `from` is one element.
using SpreadLoop = void (*)(const void* from, int64_t stride, bool repeats, int64_t rows,
                            int64_t columns, void* to);
SpreadLoop spread_loop(ElementType type);

}  // namespace pellucid::cpu
