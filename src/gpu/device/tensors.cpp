#include "gpu/device/tensors.h"

#include <utility>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "gpu/device/device.h"

namespace pellucid::gpu {

Tensor allocate_tensor(Device& device, ElementType type, Shape shape) {
  if (kObjectTypes.contains(type)) {
    fail(ErrorKind::kInvalidArgument, "a {} cannot be put on a device", name_of(type));
  }
  const std::shared_ptr<std::byte> memory =
      device.allocate(byte_size_of(type, element_count(shape)));
  return Tensor::view(type, std::move(shape), memory.get(), memory);
}

Tensor upload(Device& device, const Tensor& on_host) {
  Tensor on_device = allocate_tensor(device, on_host.type(), on_host.shape());
  device.copy(on_device.data(), on_host.data(), on_host.byte_size());
  return on_device;
}

Tensor download(Device& device, const Tensor& on_device) {
  Tensor on_host(on_device.type(), on_device.shape());
  device.copy(on_host.data(), on_device.data(), on_host.byte_size());
  return on_host;
}

}  // namespace pellucid::gpu
