#pragma once

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// For each matrix of a form in FloatPanels, what PairedKernels::survey finds. Empty for weights
/// that keep the plain method.
struct PanelSurvey {
  /// It is small and slow to make, and the steps between two prompts evict the plans that use it.
  static constexpr bool kIsKept = true;

  int64_t columns = 0;

  Tensor pack(const Tensor& panels, const Target& target) const;
  bool operator==(const PanelSurvey&) const = default;
};

}  // namespace pellucid::cpu
