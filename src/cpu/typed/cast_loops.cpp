// Casts between the common types, with the results of convert().

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/tensor/element_types.h"
#include "cpu/typed/element_loops.h"

namespace pellucid::cpu {
namespace {

template <typename To, typename From>
To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  return static_cast<To>(value);
}

// Vectors convert only between floats and int32. So a loop takes that way first, and is done again
// if a value did not fit.

template <typename From, typename To>
void cast_to_integers(const From* __restrict x, To* __restrict y, int64_t count) {
  if constexpr (sizeof(To) < sizeof(int32_t)) {
    // With bounds that it knows, g++ makes a tangle of masks instead of a maximum and a minimum.
    static const volatile From kLeast = std::numeric_limits<To>::min();
    static const volatile From kMost = std::numeric_limits<To>::max();
    const From least = kLeast;
    const From most = kMost;
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) {
      const From number = std::is_signed_v<To> && std::isnan(x[i]) ? 0 : x[i];
      const From raised = number > least ? number : least;
      y[i] = static_cast<To>(static_cast<int32_t>(raised < most ? raised : most));
    }
  } else {
    std::conditional_t<sizeof(From) == 4, int32_t, int64_t> all_fit = -1;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const bool fits = std::abs(x[i]) < From{0x1p31};
      all_fit &= fits ? -1 : 0;
      y[i] = static_cast<int32_t>(fits ? x[i] : 0);
    }
    if (all_fit == 0) std::transform(x, x + count, y, saturated<To, From>);
  }
}

template <typename To>
void cast_to_reals(const int64_t* __restrict x, To* __restrict y, int64_t count) {
  uint64_t seen = 0;
  for (int64_t i = 0; i < count; ++i) {
    seen |= static_cast<uint64_t>(x[i]) + (uint64_t{1} << 31);
    y[i] = static_cast<To>(static_cast<int32_t>(x[i]));
  }
  if (seen >> 32 == 0) return;
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<To>(x[i]);
}

template <typename From, typename To>
bool cast(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict x = static_cast<const From*>(inputs[0]);
  if constexpr (std::is_same_v<To, bool>) {
    auto* __restrict y = static_cast<uint8_t*>(output);
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    cast_to_integers(x, static_cast<To*>(output), count);
  } else if constexpr (std::is_same_v<From, int64_t> && std::is_floating_point_v<To>) {
    cast_to_reals(x, static_cast<To*>(output), count);
  } else {
    auto* __restrict y = static_cast<To*>(output);
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<To>(x[i]);
  }
  return true;
}

}  // namespace

ElementLoop cast_loop(ElementType from, ElementType to) {
  constexpr Types<float, double, int64_t, int32_t, uint8_t> kSources;
  constexpr auto kTargets = kSources + Types<int16_t, int8_t, bool>();
  if (from == ElementType::kBool) from = ElementType::kUint8;
  if (!kSources.kSet.contains(from) || !kTargets.kSet.contains(to)) return nullptr;
  ElementLoop loop = nullptr;
  visit_type(kSources, from, [&]<typename From>(From) {
    visit_type(kTargets, to, [&]<typename To>(To) { loop = cast<From, To>; });
  });
  return loop;
}

}  // namespace pellucid::cpu
