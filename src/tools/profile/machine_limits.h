#pragma once

#include "tools/profile/roofline.h"

namespace pellucid {

/// Measures arithmetic, each level of cache and main memory, in about half a second.
MachineLimits measure_machine_limits(int threads);

}  // namespace pellucid
