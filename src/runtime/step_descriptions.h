#pragma once

#include <span>
#include <string_view>

#include "profile/run_record.h"
#include "runtime/plan.h"

namespace pellucid {

/// What a profile says of each of the plan's steps.
StepTable describe_steps(const Plan& plan, std::string_view provider);

/// The same for a node that ran between two plans.
StepInfo describe_awaited(const Node& node, std::span<const Tensor* const> inputs,
                          std::span<const Tensor> outputs, std::string_view provider);

}  // namespace pellucid
