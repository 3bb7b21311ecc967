#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/link/plan.h"
#include "runtime/plan/fragment_cache.h"

namespace pellucid {

/// What resizing has done, whether or not that came to a plan.
struct ResizingWork {
  int64_t packing_time = 0;
  /// While these live, linking finds them and their packed weights, and need not make them again.
  std::vector<std::shared_ptr<const Fragment>> fragments;
};

/// The plan that linking would give for other sizes, made from `earlier` by replacing only the
/// fragments that those sizes reach. Nothing where they change its structure. `awaited` is the task
/// before which `earlier` breaks, if any.
std::optional<Plan> resize_plan(const Plan& earlier, const Task* awaited, const PlanStart& start,
                                std::span<const Tensor* const> arguments, FragmentCache& cache,
                                ResizingWork& work);

}  // namespace pellucid
