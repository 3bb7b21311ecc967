#pragma once

#include <optional>
#include <string>

#include "runtime/execute/observer.h"
#include "tools/verify/local_check.h"

namespace pellucid {

struct StepTotals {
  int count = 0;
  /// Among the steps that agree, and the kernel that has it.
  double largest_error = 0;
  std::string roughest_kernel;
  /// Those that round float factors, and the arithmetic in which they then multiply.
  int fast_count = 0;
  Arithmetic fast_arithmetic = Arithmetic::kFloat32;

  StepTotals& operator+=(const StepTotals& other);
};

/// Holds each step of a run against the reference evaluator, which gets the inputs that the step
/// really had. So no error carries over from one step to the next.
class StepCheck {
 public:
  explicit StepCheck(Tolerance tolerance) : tolerance_(tolerance) {}

  void check(const ObservedStep& step);

  const StepTotals& totals() const { return totals_; }
  /// The first step that is wrong.
  const std::optional<Fault>& fault() const { return copy_fault_ ? copy_fault_ : check_.fault(); }

 private:
  Tolerance tolerance_;
  LocalCheck check_;
  StepTotals totals_;
  std::optional<Fault> copy_fault_;
};

}  // namespace pellucid
