#pragma once

#include <optional>

#include <nanobind/nanobind.h>

#include "session/value.h"

namespace pellucid::python {

/// What an OrtValue holds, or a tensor on a GPU that offers DLPack. Nothing for any other object.
std::optional<Value> value_behind(nanobind::handle object);

/// Value, IoBinding and the functions for devices.
void bind_values(nanobind::module_& module);

}  // namespace pellucid::python
