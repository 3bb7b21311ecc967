#pragma once

#include <nanobind/nanobind.h>

#include "session/optimized_model.h"

namespace pellucid::python {

/// The arguments of pellucid.OptimizationReport, as tuples.
nanobind::tuple to_tuple(const Optimization& optimization);

nanobind::list pass_names();

}  // namespace pellucid::python
