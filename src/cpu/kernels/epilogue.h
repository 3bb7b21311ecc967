#pragma once

// An epilogue's activation has two parts. A clamp, which is most of them, is applied in registers.
// Anything else needs registers of its own, and follows while the output is still in cache.

#include "cpu/kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

struct Bounds {
  bool active = false;
  float least = -kInfinity;
  float most = kInfinity;

  HWY_INLINE Vector operator()(Vector x) const { return clamp(x, splat(least), splat(most)); }
};

HWY_INLINE Bounds bounds_of(const Epilogue& epilogue) {
  const Function& function = epilogue.function;
  return function.kind == Unary::kClamp ? Bounds{true, function.alpha, function.beta} : Bounds{};
}

/// Applies what bounds_of() leaves.
HWY_INLINE void activate(const Epilogue& epilogue, Block y) {
  const Unary kind = epilogue.function.kind;
  if (kind != Unary::kIdentity && kind != Unary::kClamp) {
    unary(epilogue.function, {y.data, y.stride}, y);
  }
  if (epilogue.slopes != nullptr) binary(Binary::kPRelu, {y.data, y.stride}, {epilogue.slopes}, y);
}

template <typename Lanes>
HWY_INLINE Vector bias_at(const Epilogue& epilogue, Lanes lanes, int64_t channel) {
  return epilogue.bias == nullptr ? zeros() : lanes.load(epilogue.bias + channel);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
