#pragma once

#include <array>
#include <limits>
#include <optional>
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
  struct Affine {};
  struct Rescale {
    float least = -std::numeric_limits<float>::infinity();
    float most = std::numeric_limits<float>::infinity();

    bool operator==(const Rescale&) const = default;
  };
  using Operation = std::variant<kernels::Function, kernels::Binary, Affine, Rescale>;

  /// `operand` must broadcast to the output, and along the output's innermost axis either be
  /// contiguous or repeat.
  Term input(Operand operand);
  Term apply(kernels::Function function, Term x);
  Term apply(kernels::Binary operation, Term a, Term b);
  /// x * scale + shift, for two inputs that lie alike.
  Term affine(Term x, Term scale, Term shift);
  /// (x - center) * scale + shift, for three inputs that lie alike. A clamp after it takes no pass.
  Term rescale(Term x, Term center, Term scale, Term shift);

  /// Writes the last result to `output`, whose innermost axis is contiguous. It may take an input's
  /// place.
  void emit(const Target& target, const Operand& output) const;

 private:
  struct Step {
    /// Set for an input, which has no operation.
    std::optional<Operand> operand;
    Operation operation;
    std::array<Term, 4> arguments{};
  };

  Term add(Step step);

  std::vector<Step> steps_;
};

/// The order of the input with the most elements, so that the fewest have to be rearranged.
AxisOrder prevailing_order(std::span<const std::string> names, const Shape& shape,
                           PlanBuilder& builder);

/// A value as a Formula can read it for `output`.
Operand streamed(std::string_view name, const Operand& output, PlanBuilder& builder);

}  // namespace pellucid::cpu
