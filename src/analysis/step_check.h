#pragma once

#include <optional>
#include <string>

#include "analysis/fault.h"
#include "runtime/observer.h"

namespace pellucid {

struct StepTotals {
  int count = 0;
  /// Among the steps that agree, and the kernel that has it.
  double largest_error = 0;
  std::string roughest_kernel;
};

/// Holds each step of a run against the reference evaluator, which gets the inputs that the step
/// really had. So no error carries over from one step to the next.
class StepCheck {
 public:
  explicit StepCheck(Tolerance tolerance) : tolerance_(tolerance) {}

  void check(const ObservedStep& step);

  const StepTotals& totals() const { return totals_; }
  /// The first step that is wrong.
  const std::optional<Fault>& fault() const { return fault_; }
  /// The first that differs by no more than the rounding of its input, as a sum does whose terms
  /// cancel. That matters only if the outputs differ too.
  const std::optional<Fault>& doubt() const { return doubt_; }

 private:
  Tolerance tolerance_;
  StepTotals totals_;
  std::optional<Fault> fault_;
  std::optional<Fault> doubt_;
};

}  // namespace pellucid
