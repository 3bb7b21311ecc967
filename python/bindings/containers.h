#pragma once

// Any ONNX value to Python and back, as onnxruntime has them: a sequence is a list, a map is a
// dict, and an optional is its item or None. Every function needs the GIL.

#include <string>
#include <vector>

#include <nanobind/nanobind.h>

#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid::python {

/// `value` as the input that `declared` describes. The result borrows from arrays added to `kept`.
Tensor from_python(nanobind::handle value, const ValueInfo& declared,
                   std::vector<nanobind::object>& kept);

/// Where no model declares it: what the object itself says of its kind.
ValueInfo kind_of(nanobind::handle value);

nanobind::object to_python(Tensor value);

/// "tensor(float)", "seq(map(int64,tensor(float)))".
std::string type_string(const ValueInfo& info);

}  // namespace pellucid::python
