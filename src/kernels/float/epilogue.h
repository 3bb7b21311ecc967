#pragma once

// An epilogue's activation has two parts. A clamp, which is most of them, or a rounding is applied
// in registers. Anything else needs registers of its own, and follows while the output is still in
// cache.

#include "kernels/families.h"
#include "kernels/simd/rounding.h"

namespace pellucid::kernels::PELLUCID_ISA {

struct Bounds {
  bool clamps = false;
  /// Instead of that: clamps, and rounds to a multiple of `step`.
  bool rounds = false;
  float least = -kInfinity;
  float most = kInfinity;
  float step = 0;

  HWY_INLINE Vector clamped(Vector x) const { return clamp(x, splat(least), splat(most)); }
  HWY_INLINE Vector rounded(Vector x) const { return round_to_step(x, least, most, step); }

  HWY_INLINE Vector operator()(Vector x) const { return rounds ? rounded(x) : clamped(x); }
};

HWY_INLINE Bounds bounds_of(const Epilogue& epilogue) {
  const Function& function = epilogue.function;
  if (function.kind == Unary::kRoundToStep) {
    return {false, true, function.alpha, function.beta, function.step};
  }
  if (function.kind == Unary::kClamp) return {true, false, function.alpha, function.beta};
  return {};
}

/// The rounding, for kernels whose loops have no registers to spare for its constants.
HWY_FLATTEN HWY_NOINLINE inline void round_block(const Bounds bounds, Block y) {
  for (int64_t row = 0; row < y.rows; ++row, y.data += y.stride) {
    const auto round = [&](auto lanes, int64_t i) {
      lanes.store(bounds.rounded(lanes.load(y.data + i)), y.data + i);
    };
    if (y.columns == kPanelVectors * kLanes) {
      unroll<kPanelVectors>([&](int v) { round(kWhole, v * kLanes); });
    } else {
      for_each_vector(y.columns, round);
    }
  }
}

/// Applies what bounds_of() leaves.
HWY_INLINE void activate(const Epilogue& epilogue, Block y) {
  const Kernels& all = PELLUCID_FULL_ISA::kKernels;
  const Unary kind = epilogue.function.kind;
  if (kind != Unary::kIdentity && kind != Unary::kClamp && kind != Unary::kRoundToStep) {
    all.unary(epilogue.function, {y.data, y.stride}, y);
  }
  if (epilogue.slopes != nullptr)
    all.binary(Binary::kPRelu, {y.data, y.stride}, {epilogue.slopes}, y);
}

template <typename Lanes>
HWY_INLINE Vector bias_at(const Epilogue& epilogue, Lanes lanes, int64_t channel) {
  return epilogue.bias == nullptr ? zeros() : lanes.load(epilogue.bias + channel);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
