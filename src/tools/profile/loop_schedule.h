#pragma once

#include <span>

#include "profile/run_record.h"

namespace pellucid {

/// What a prediction allows for starting and joining a parallel loop: a handful of cache lines that
/// cross a large processor, one after the other.
inline constexpr Tick kLoopOverhead = 2000;

/// How long tasks of these lengths would take if `seats` cores shared them as the pool does.
Tick scheduled_time(std::span<const Tick> tasks, int seats);

}  // namespace pellucid
