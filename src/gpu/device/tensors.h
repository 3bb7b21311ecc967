#pragma once

// A Tensor may describe memory on a device. Whoever holds it knows that, and reads no element.

#include "pellucid/tensor.h"

namespace pellucid::gpu {

class Device;

/// Uninitialised. Throws for strings and containers.
Tensor allocate_tensor(Device& device, ElementType type, Shape shape);

Tensor upload(Device& device, const Tensor& on_host);
Tensor download(Device& device, const Tensor& on_device);

}  // namespace pellucid::gpu
