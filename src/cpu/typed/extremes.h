#pragma once

// kMaximum and kMinimum, in the form of which compilers make the processor's own instruction and a
// test that is seldom true.

#include "ops/math/arithmetic.h"

namespace pellucid::cpu {

inline constexpr auto kBranchlessMaximum = []<typename T>(T a, T b) {
  const T larger = a < b ? b : a;
  return is_nan(b) ? b : larger;
};

inline constexpr auto kBranchlessMinimum = []<typename T>(T a, T b) {
  const T smaller = b < a ? b : a;
  return is_nan(b) ? b : smaller;
};

}  // namespace pellucid::cpu
