#pragma once

#include <nanobind/nanobind.h>

namespace pellucid::python {

/// Adds the submodule `tools`, whose signatures are in _tools.pyi.
void bind_tools(nanobind::module_& module);

}  // namespace pellucid::python
