#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tools/quantize/rewrite/calibration.h"

namespace pellucid::quantize {

/// Counts floats by their leading bits. Its bins cover all magnitudes, so it needs no range
/// beforehand and does not depend on the order of the samples.
class Histogram {
 public:
  Histogram();

  void add(std::span<const float> values);

  /// The scaling to uint8 with the least squared error, from rounding and from clipping, over the
  /// finite values.
  Scaling best_scaling() const;

 private:
  std::vector<uint64_t> counts_;
};

}  // namespace pellucid::quantize
