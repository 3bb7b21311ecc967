#pragma once

// Vectors of as many int32 as a Vector has floats, and the kernels that work with them.

#include "kernels/integer/quantized.h"
#include "kernels/simd/simd.h"

#if defined(__AVXVNNI__) || defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define PELLUCID_HAS_DOT_PRODUCT
#endif

namespace pellucid::kernels::PELLUCID_ISA {

using IntegerTag = hn::RebindToSigned<Tag>;
using Integers = hn::Vec<IntegerTag>;

inline constexpr IntegerTag kIntegerTag;

HWY_INLINE Integers splat_integer(int32_t value) { return hn::Set(kIntegerTag, value); }

extern const IntegerGemmKernels kIntegerGemmKernels;

}  // namespace pellucid::kernels::PELLUCID_ISA
