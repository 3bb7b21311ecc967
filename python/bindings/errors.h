#pragma once

#include <exception>
#include <string_view>

#include <nanobind/nanobind.h>

namespace pellucid::python {

/// Decodes UTF-8. Text from a model may be anything, so other bytes become escapes.
nanobind::str to_text(std::string_view text);

/// Ends a run whose RunOptions.terminate is set.
struct Terminated : std::exception {
  const char* what() const noexcept override {
    // Programs written for onnxruntime look for "terminate flag".
    return "the run was stopped, since the terminate flag of its RunOptions is set";
  }
};

/// From now on an Error reaches Python as the class of `pellucid.errors` for its kind.
void translate_errors();

}  // namespace pellucid::python
