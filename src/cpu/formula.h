#pragma once

#include <variant>
#include <vector>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Elementwise operations that run in one pass over memory: a piece at a time goes through all of
/// them while it is in the first-level cache.
class Formula {
 public:
  /// Names an input or a result.
  using Term = int;

  /// `operand` must broadcast to the output, and along the output's innermost axis either be
  /// contiguous or repeat.
  Term input(Operand operand);
  Term apply(kernels::Function function, Term x);
  Term apply(kernels::Binary operation, Term a, Term b);

  /// Writes the last result to `output`, which is dense and may take an input's place.
  void emit(const Target& target, const Operand& output) const;

 private:
  struct Step {
    std::variant<Operand, kernels::Function, kernels::Binary> what;
    Term a = 0;
    Term b = 0;
  };

  Term add(Step step);

  std::vector<Step> steps_;
};

}  // namespace pellucid::cpu
