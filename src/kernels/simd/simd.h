#pragma once

// The vector type of the instruction set being compiled for, and what Highway 1.0 lacks.
// Kernels use nothing from the standard library that could be emitted with wide instructions.

#include <hwy/highway.h>

#include "kernels/kernels.h"

static_assert(HWY_TARGET == PELLUCID_HIGHWAY_TARGET || HWY_ARCH_ARM,
              "the compiler's flags select another instruction set than intended");

namespace pellucid::kernels::PELLUCID_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);
inline constexpr int kRegisters = HWY_ARCH_ARM || kLanes == 16 ? 32 : 16;
inline constexpr float kInfinity = __builtin_huge_valf();

constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
constexpr int64_t vectors_for(int64_t floats) { return (floats + kLanes - 1) / kLanes; }

HWY_INLINE Vector splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kTag); }
HWY_INLINE float sum_of(Vector x) { return hn::GetLane(hn::SumOfLanes(kTag, x)); }

// A NaN in `x` survives the first two, and a NaN in either argument the others.
#if HWY_ARCH_ARM
HWY_INLINE Vector at_least(Vector x, Vector bound) { return Vector(vmaxq_f32(x.raw, bound.raw)); }
HWY_INLINE Vector at_most(Vector x, Vector bound) { return Vector(vminq_f32(x.raw, bound.raw)); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return at_least(a, b); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return at_most(a, b); }
#else
// x86 returns the second operand when one is NaN, and a mask of all ones is itself a NaN.
HWY_INLINE Vector at_least(Vector x, Vector bound) { return hn::Max(bound, x); }
HWY_INLINE Vector at_most(Vector x, Vector bound) { return hn::Min(bound, x); }
HWY_INLINE Vector nan_lanes(Vector x) { return hn::VecFromMask(kTag, hn::IsNaN(x)); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::Or(at_least(a, b), nan_lanes(b)); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::Or(at_most(a, b), nan_lanes(b)); }
#endif

HWY_INLINE Vector clamp(Vector x, Vector least, Vector most) {
  return at_most(at_least(x, least), most);
}

/// Keeps the compiler from loading `x` again for each use, which it prefers when registers are
/// short.
HWY_INLINE Vector in_register(Vector x) {
#if HWY_ARCH_X86
  asm("" : "+v"(x.raw));
#endif
  return x;
}

/// Access to a whole vector in memory.
struct Whole {
  HWY_INLINE int64_t size() const { return kLanes; }
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(kTag, from); }
  HWY_INLINE void store(Vector x, float* to) const { hn::StoreU(x, kTag, to); }
  HWY_INLINE Vector fill_rest(Vector x, Vector /*filler*/) const { return x; }
};

/// Access to the first `count` lanes, fewer than all, which touches no memory beyond them. The rest
/// load as zero.
struct Part {
  int64_t count;

  HWY_INLINE int64_t size() const { return count; }

  HWY_INLINE Vector load(const float* from) const {
    if constexpr (kLanes > 4) {
      return hn::MaskedLoad(hn::FirstN(kTag, count), kTag, from);
    } else {
      const float lanes[kLanes] = {from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
      return hn::LoadU(kTag, lanes);
    }
  }

  HWY_INLINE void store(Vector x, float* to) const {
    if constexpr (kLanes == 16) {
      hn::BlendedStore(x, hn::FirstN(kTag, count), kTag, to);
    } else {
      store_halves(kTag, x, to);  // AVX2's masked store is microcoded on AMD's processors.
    }
  }

  /// Stores a half, a quarter and so on of `x`, as the bits of `count` say.
  template <typename D>
  HWY_INLINE void store_halves(D /*whole*/, hn::Vec<D> x, float* to) const {
    constexpr hn::Half<D> kHalf;
    constexpr int64_t kSize = hn::MaxLanes(kHalf);
    auto rest = hn::LowerHalf(kHalf, x);
    if ((count & kSize) != 0) {
      hn::StoreU(rest, kHalf, to);
      rest = hn::UpperHalf(kHalf, x);
      to += kSize;
    }
    if constexpr (kSize > 1) store_halves(kHalf, rest, to);
  }

  HWY_INLINE Vector fill_rest(Vector x, Vector filler) const {
    return hn::IfThenElse(hn::FirstN(kTag, count), x, filler);
  }
};

inline constexpr Whole kWhole;

/// Calls `body(lanes, i)` for each vector of [0, count), where `lanes` is a Whole or a Part.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(kWhole, i);
  if (i < count) body(Part{count - i}, i);
}

/// Calls `body(i)` for each i in [0, kCount), unrolled so that arrays of vectors indexed by it live
/// in registers. Callers are flattened.
template <int kCount, typename Body>
HWY_INLINE void unroll(const Body& body) {
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) body(i);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
