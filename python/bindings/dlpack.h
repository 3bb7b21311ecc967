#pragma once

// Sharing a GPU's memory by DLPack; on the host NumPy does that. Every function needs the GIL.

#include <optional>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "session/value.h"

namespace pellucid::python {

/// Nothing unless `object` offers DLPack for CUDA.
std::optional<Value> from_cuda_dlpack(nanobind::handle object);

/// `value` lies on a GPU.
nanobind::ndarray<nanobind::array_api> to_cuda_dlpack(const Value& value);

}  // namespace pellucid::python
