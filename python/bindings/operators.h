#pragma once

#include <nanobind/nanobind.h>

namespace pellucid::python {

/// The registry, for the manual's table and for the test that holds it against the standard.
void bind_operators(nanobind::module_& module);

}  // namespace pellucid::python
