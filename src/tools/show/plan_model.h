#pragma once

#include "runtime/plan/plan_description.h"
#include "tools/run/setup.h"

namespace pellucid {

struct PlanResult {
  /// Its engine owns the nodes that `plan` points to.
  LoadedModel model;
  PlanDescription plan;
};

/// Plans a run that asks for every output, without running it.
PlanResult plan_model(const ModelRequest& request);

}  // namespace pellucid
