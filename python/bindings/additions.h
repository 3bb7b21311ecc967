#pragma once

#include <nanobind/nanobind.h>

namespace pellucid::python {

/// Additions, which a session's options bring beside the model.
void bind_additions(nanobind::module_& module);

}  // namespace pellucid::python
