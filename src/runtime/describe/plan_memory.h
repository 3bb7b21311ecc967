#pragma once

#include <span>

#include "profile/run_record.h"
#include "runtime/describe/outline.h"

namespace pellucid {

/// Fills in the `bytes` and `weight_bytes` of each step of `table`, which describes `plan`.
void count_traffic(const Outline& plan, StepTable& table);

/// Fills in their `memory`.
void count_live_memory(const Outline& plan, bool with_arguments, StepTable& table);

/// What a run holds when the node before `resume` has run between two plans.
StepMemory awaited_memory(const PlanStart& resume, std::span<const Tensor> carried,
                          std::span<const Tensor> outputs);

}  // namespace pellucid
