#pragma once

#include <cmath>

namespace pellucid {

/// A sum of powers of e, the largest of which is 1. The ones are counted apart, so that the
/// logarithm keeps its digits when the rest is tiny.
class SumOfPowers {
 public:
  /// Returns the power.
  double add(double exponent) {
    const double power = std::exp(exponent);
    (exponent == 0 ? ones_ : rest_) += power;
    return power;
  }

  double value() const { return ones_ + rest_; }
  double logarithm() const { return std::log1p(ones_ - 1 + rest_); }

 private:
  double ones_ = 0;
  double rest_ = 0;
};

}  // namespace pellucid
