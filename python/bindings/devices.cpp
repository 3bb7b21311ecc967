#include "bindings/devices.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/engine_call.h"
#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "gpu/device/device.h"
#include "gpu/device/devices.h"
#include "gpu/device/tensors.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;
using gpu::cuda_device;
using Code = nb::dlpack::dtype_code;

constexpr auto kCodes = std::to_array<std::pair<Code, TypeSet>>({
    {Code::Float, kFloats.kSet | kSetOf<ElementType::kFloat16>},
    {Code::Bfloat, kSetOf<ElementType::kBfloat16>},
    {Code::Int, kSignedIntegers},
    {Code::UInt, kUnsignedIntegers},
    {Code::Bool, kBools},
});

std::optional<nb::dlpack::dtype> dlpack_type_of(ElementType type) {
  for (const auto& [code, types] : kCodes) {
    if (!types.contains(type)) continue;
    return nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(bits_of(type)), 1};
  }
  return std::nullopt;
}

ElementType element_type_of(nb::dlpack::dtype given) {
  for (int number = 1; is_element_type(number); ++number) {
    const auto type = static_cast<ElementType>(number);
    if (dlpack_type_of(type) == given) return type;
  }
  fail(ErrorKind::kInvalidArgument, "DLPack's type {} of {} bits is not supported", given.code,
       given.bits);
}

void wait_for(int device_id) {
  const EngineCall call;
  cuda_device(device_id).wait();
}

DeviceArray imported(nb::handle value) {
  using Foreign = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;
  const auto foreign = std::make_shared<Foreign>();
  if (!nb::try_cast(value, *foreign, false)) {
    fail(ErrorKind::kInvalidArgument,
         "this {} cannot be shared by DLPack: it must be contiguous, and need no gradient",
         nb::inst_name(value).c_str());
  }
  // Its producer may still be computing it, on a stream that is not known here.
  wait_for(foreign->device_id());
  const Shape shape(foreign->shape_ptr(), foreign->shape_ptr() + foreign->ndim());
  return {Tensor::view(element_type_of(foreign->dtype()), shape, const_cast<void*>(foreign->data()),
                       foreign),
          foreign->device_id()};
}

/// A consumer lets go of a tensor while its own kernels may still read it.
void release_exported(void* held) noexcept {
  const std::unique_ptr<DeviceArray> array(static_cast<DeviceArray*>(held));
  try {
    wait_for(array->device_id);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pellucid: %s\n", error.what());
  }
}

nb::ndarray<nb::array_api> exported(DeviceArray& array) {
  const std::optional<nb::dlpack::dtype> type = dlpack_type_of(array.tensor.type());
  if (!type) throw nb::buffer_error("DLPack has no type for this tensor's elements");
  const std::vector<size_t> shape(array.tensor.shape().begin(), array.tensor.shape().end());
  const nb::capsule owner(std::make_unique<DeviceArray>(array).release(), release_exported);
  return {array.tensor.data(),     shape.size(),   shape.data(), owner, nullptr, *type,
          nb::device::cuda::value, array.device_id};
}

DeviceArray uploaded(nb::handle value, int device_id) {
  const nb::object array = to_dense_array(value, ElementType::kUndefined);
  const Tensor source = view_of(array);
  const EngineCall call;
  return {gpu::upload(cuda_device(device_id), source), device_id};
}

nb::object downloaded(const DeviceArray& array) {
  return to_array([&] {
    const EngineCall call;
    return gpu::download(cuda_device(array.device_id), array.tensor);
  }());
}

DeviceArray viewed(uintptr_t address, int element_type, Shape shape, int device_id) {
  // Its owner may still be writing it.
  wait_for(device_id);
  // NOLINTNEXTLINE(*-no-int-to-ptr): that is how Python holds an address.
  void* data = reinterpret_cast<void*>(address);
  return {Tensor::view(static_cast<ElementType>(element_type), std::move(shape), data), device_id};
}

void overwrite(DeviceArray& target, nb::handle value) {
  const std::optional<DeviceArray> on_device = device_array_of(value);
  const nb::object array = on_device ? nb::none() : to_dense_array(value, ElementType::kUndefined);
  const Tensor source = on_device ? on_device->tensor : view_of(array);
  if (source.byte_size() != target.tensor.byte_size()) throw nb::value_error("the sizes differ");
  if (source.data() == target.tensor.data()) return;
  const EngineCall call;
  cuda_device(target.device_id).copy(target.tensor.data(), source.data(), source.byte_size());
}

}  // namespace

std::optional<DeviceArray> device_array_of(nb::handle value) {
  if (is_array(value)) return std::nullopt;
  const nb::object where = nb::getattr(value, "__dlpack_device__", nb::none());
  if (where.is_none() || nb::cast<int>(nb::int_(where()[0])) != nb::device::cuda::value)
    return std::nullopt;
  const nb::object own = nb::getattr(value, "_device_array", nb::none());
  return nb::isinstance<DeviceArray>(own) ? nb::cast<DeviceArray>(own) : imported(value);
}

void bind_devices(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray")
      .def_static("upload", &uploaded)
      .def_static("at", &viewed)
      .def_static("of", &device_array_of)
      .def_ro("device_id", &DeviceArray::device_id)
      .def_prop_ro("shape", [](const DeviceArray& array) { return array.tensor.shape(); })
      .def_prop_ro("element_type",
                   [](const DeviceArray& array) { return static_cast<int>(array.tensor.type()); })
      .def_prop_ro(
          "address",
          [](const DeviceArray& array) { return reinterpret_cast<uintptr_t>(array.tensor.data()); })
      .def("download", &downloaded)
      .def("overwrite", &overwrite)
      .def("export", &exported);
  module.def("cuda_device_name", [](int device_id) {
    const EngineCall call;
    return cuda_device(device_id).name();
  });
  module.def("wait_for_device", &wait_for);
}

}  // namespace pellucid::python
