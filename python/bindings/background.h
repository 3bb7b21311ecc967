#pragma once

#include <nanobind/nanobind.h>

#include "session/engine.h"

namespace pellucid::python {

/// Calls `work` on one of the engine's threads for asynchronous runs, when its turn has come.
void call_in_background(const Engine& engine, nanobind::callable work);

/// Has the interpreter, before it ends, drop the calls that have not begun and wait for the others.
/// Call it once.
void end_background_calls_at_exit();

}  // namespace pellucid::python
