#pragma once

#include <optional>
#include <span>

#include "runtime/link/plan.h"
#include "runtime/plan/fragment_cache.h"

namespace pellucid {

/// The plan that linking would give for other sizes, made from `earlier` by replacing only the
/// fragments that those sizes reach. Nothing where they change its structure. `awaited` is the task
/// before which `earlier` breaks, if any. Packing is added to `packing_time` in either case.
std::optional<Plan> resize_plan(const Plan& earlier, const Task* awaited, const PlanStart& start,
                                std::span<const Tensor* const> arguments, FragmentCache& cache,
                                int64_t& packing_time);

}  // namespace pellucid
