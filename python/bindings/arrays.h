#pragma once

// NumPy arrays to tensors and back. Every function needs the GIL.

#include <nanobind/nanobind.h>

#include "pellucid/tensor.h"
#include "session/value.h"

namespace pellucid::python {

/// Loads NumPy's C interface. Call it before anything else here.
void import_numpy();

bool is_array(nanobind::handle value);

/// Whether `value` is a list, tuple or number of Python's own, which has no element type yet.
bool is_untyped(nanobind::handle value);

/// `value` as a dense, aligned array in native byte order: itself, when it is one already.
/// Its elements become `type` unless that is kUndefined or would drop fractions.
nanobind::object to_dense_array(nanobind::handle value, ElementType type);

/// Borrows the elements of a result of to_dense_array(), which must outlive the tensor. Strings
/// are copied, in both directions.
Tensor view_of(nanobind::handle array);

/// Shares and keeps alive the memory of an array. One that is strided, has another byte order or
/// holds strings is copied.
Value share_array(nanobind::handle array);

/// An array that takes over the tensor's elements without copying them.
nanobind::object to_array(Tensor tensor);

}  // namespace pellucid::python
