#pragma once

// Interpolation at one point of a grid.

#include <cstdint>
#include <span>
#include <vector>

namespace pellucid {

struct Tap {
  int64_t position = 0;
  double weight = 0;
};

/// Keys' cubic convolution kernel with the coefficient `a`, at a distance that is not negative.
double cubic_weight(double distance, double a);

/// The elements of a row-major grid that make up the value at a point, and their weights. It is
/// built an axis at a time, outermost first.
class Stencil {
 public:
  /// Starts again, with no axes.
  void reset(double weight = 1) { taps_.assign(1, {0, weight}); }
  /// Adds a tap to the next axis. One without weight is left out, lest it bring in a NaN.
  void add_tap(int64_t position, double weight);
  /// Completes an axis of `size` elements.
  void end_axis(int64_t size);

  std::span<const Tap> taps() const { return taps_; }
  double value_in(const double* grid) const {
    double sum = 0;
    for (const Tap& tap : taps_) sum += tap.weight * grid[tap.position];
    return sum;
  }

 private:
  std::vector<Tap> taps_ = {{0, 1}};
  std::vector<Tap> axis_;
  std::vector<Tap> spare_;
};

}  // namespace pellucid
