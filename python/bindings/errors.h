#pragma once

#include <string_view>

#include <nanobind/nanobind.h>

namespace pellucid::python {

/// Decodes UTF-8. Text from a model may be anything, so other bytes become escapes.
nanobind::str to_text(std::string_view text);

/// From now on an Error reaches Python as the class of `pellucid.errors` for its kind.
void translate_errors();

}  // namespace pellucid::python
