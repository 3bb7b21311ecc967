#pragma once

#include <span>

#include "runtime/execute/observer.h"
#include "runtime/link/plan.h"

namespace pellucid {

class DeviceWorkspace;

/// Runs the plan's actions, and shows `observer` each step when it has ended. `device` is null
/// unless the plan uses one.
void run_observed(const Plan& plan, const Frame& frame, DeviceWorkspace* device,
                  const StepObserver& observer);

/// What an observer sees of a node that ran between two plans.
ObservedStep observe_awaited(const Node& node, std::span<const Tensor* const> inputs,
                             std::span<const Tensor> outputs);

}  // namespace pellucid
