#pragma once

#include <algorithm>

#include "cpu/lowering.h"
#include "kernels/integer/quantized.h"

namespace pellucid::cpu {

/// In memory, `run` elements in a row share each of the `count` scales.
struct ScaleSpread {
  int64_t count = 1;
  int64_t run = 1;

  bool operator==(const ScaleSpread&) const = default;
};

/// Calls `kernel` on all of a dense tensor, a stretch with the same kind of scaling at a time.
template <typename From, typename To>
void convert_scaled(void (*kernel)(const From*, int64_t, const kernels::Scaling&, To*),
                    const From* from, To* to, int64_t size, const kernels::Scaling& scaling,
                    ScaleSpread spread, const Threads& threads) {
  const bool repeats = spread.count == 1 || spread.run > 1;
  const int64_t stretch = spread.count == 1 ? size : repeats ? spread.run : spread.count;
  threads.for_ranges(size, kGrain, [&](int64_t begin, int64_t end, int) {
    while (begin < end) {
      const int64_t count = std::min(end - begin, stretch - begin % stretch);
      const int64_t at = begin / spread.run % spread.count;
      kernel(from + begin, count,
             {scaling.scales + at, scaling.zero_points + at, repeats, scaling.is_signed},
             to + begin);
      begin += count;
    }
  });
}

}  // namespace pellucid::cpu
