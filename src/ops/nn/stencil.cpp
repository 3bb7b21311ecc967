#include "ops/nn/stencil.h"

#include <algorithm>

namespace pellucid {

double cubic_weight(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

void Stencil::add_tap(int64_t position, double weight) {
  if (weight == 0) return;
  // With each position once, a stencil of any rank is no larger than its grid.
  const auto found = std::ranges::find(axis_.rbegin(), axis_.rend(), position, &Tap::position);
  if (found != axis_.rend()) {
    found->weight += weight;
  } else {
    axis_.push_back({position, weight});
  }
}

void Stencil::end_axis(int64_t size) {
  spare_.clear();
  for (const Tap& outer : taps_) {
    for (const Tap& inner : axis_) {
      spare_.push_back({outer.position * size + inner.position, outer.weight * inner.weight});
    }
  }
  taps_.swap(spare_);
  axis_.clear();
}

}  // namespace pellucid
