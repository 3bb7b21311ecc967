#pragma once

#include <span>
#include <vector>

#include "runtime/link/plan.h"
#include "runtime/program.h"

namespace pellucid {

/// For each target, whether the plan's steps can write its result straight into it: that harms no
/// other target, and no argument that is still to be read. None is, unless each has its result's
/// type and shape, so that a run which ends in a complaint about one has written none.
std::vector<bool> direct_targets(const Plan& plan, std::span<const Tensor* const> arguments,
                                 Targets targets);

}  // namespace pellucid
