#pragma once

#include <span>
#include <vector>

#include "runtime/link/plan.h"

namespace pellucid {

/// A plan's steps and values under their own names. A run needs none of this, so it is made only
/// for those who watch. It is valid while the plan is.
struct Outline {
  std::vector<Step> steps;
  PlannedValues values;
  std::span<const Buffer> buffers;
};

Outline outline_of(const Plan& plan);

}  // namespace pellucid
