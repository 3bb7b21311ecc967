#pragma once

#include "core/system/system.h"
#include "profile/profiler.h"

namespace pellucid {

/// Hands `sink` the timeline as Chrome-trace JSON, a line at a time. See docs/profiling.md.
void format_trace(const Timeline& timeline, const system::Sink& sink);

}  // namespace pellucid
