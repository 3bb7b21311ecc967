#pragma once

#include "runtime/link/plan.h"

namespace pellucid {

/// Gives the buffers of a plan's arenas their positions. Those of an earlier plan are kept if they
/// still fit, and a buffer that has grown a little gets room to go on growing.
void place_buffers(Plan& plan);

}  // namespace pellucid
