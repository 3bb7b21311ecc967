#pragma once

// Tensors in a GPU's memory. Every function needs the GIL.

#include <optional>

#include <nanobind/nanobind.h>

#include "pellucid/tensor.h"

namespace pellucid::python {

/// What stands behind an OrtValue on a device.
struct DeviceArray {
  /// See gpu/device/tensors.h.
  Tensor tensor;
  int device_id = 0;
};

/// The memory of an OrtValue on a GPU, or of a tensor that offers DLPack for CUDA. Nothing for any
/// other value.
std::optional<DeviceArray> device_array_of(nanobind::handle value);

void bind_devices(nanobind::module_& module);

}  // namespace pellucid::python
