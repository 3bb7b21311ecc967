#pragma once

#include <span>

#include "runtime/link/plan.h"
#include "runtime/program.h"

namespace pellucid {

/// Whether each target has the type and the shape of its result.
bool targets_fit(const Plan& plan, Targets targets);

/// Whether the plan's steps can write a result straight into its target, which fits: that harms no
/// other target, and no argument that is still to be read.
bool can_write_directly(const Plan& plan, size_t result, std::span<const Tensor* const> arguments,
                        Targets targets);

}  // namespace pellucid
