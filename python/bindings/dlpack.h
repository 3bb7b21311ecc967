#pragma once

// Sharing memory by DLPack. Every function needs the GIL.

#include <optional>

#include <nanobind/nanobind.h>

#include "session/value.h"

namespace pellucid::python {

/// From a capsule, or an object that offers DLPack; nothing for any other. On the host a strided
/// tensor is copied, and one that its library will not export gives nothing too.
std::optional<Value> from_dlpack(nanobind::handle object);

/// An object that offers DLPack.
nanobind::object to_dlpack(const Value& value);

}  // namespace pellucid::python
