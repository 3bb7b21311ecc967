#include "bindings/dlpack.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include <nanobind/ndarray.h>

#include "bindings/arrays.h"
#include "bindings/engine_call.h"
#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

constexpr auto kCodes = std::to_array<std::pair<Code, TypeSet>>({
    {Code::Float, kFloats.kSet | kSetOf<ElementType::kFloat16>},
    {Code::Bfloat, kSetOf<ElementType::kBfloat16>},
    {Code::Int, kSignedIntegers},
    {Code::UInt, kUnsignedIntegers},
    {Code::Bool, kBools},
});

/// Memory that the processor can read.
constexpr std::array kHostDevices{nb::device::cpu::value, nb::device::cuda_host::value,
                                  nb::device::rocm_host::value, nb::device::cuda_managed::value};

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

/// A consumer lets go of a tensor while its own kernels may still read it.
void release_exported(void* held) noexcept {
  const std::unique_ptr<Value> value(static_cast<Value*>(held));
  try {
    const EngineCall call;
    synchronize(value->location());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pellucid: %s\n", error.what());
  }
}

/// None if the object's library will not export it.
nb::object capsule_of(nb::handle object) {
  try {
    try {
      return object.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
      // Libraries from before DLPack 1.0 lack the keyword.
      if (!error.matches(PyExc_TypeError)) throw;
      return object.attr("__dlpack__")();
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return nb::none();
  }
}

struct Imported {
  nb::ndarray<nb::ro> tensor;
  bool is_writable = false;
};

/// Uses the capsule up.
Imported import_tensor(nb::handle capsule) {
  if (nb::ndarray<> writable; nb::try_cast(capsule, writable, false)) {
    return {nb::ndarray<nb::ro>(writable), true};
  }
  if (nb::ndarray<nb::ro> fixed; nb::try_cast(capsule, fixed, false)) return {fixed};
  fail(ErrorKind::kInvalidArgument, "this capsule holds no DLPack tensor, or is used up");
}

Shape shape_of(const nb::ndarray<nb::ro>& tensor) {
  return {tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()};
}

bool is_row_major(const nb::ndarray<nb::ro>& tensor) {
  if (tensor.size() == 0) return true;
  const Strides dense = row_major_strides(shape_of(tensor));
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (tensor.shape(axis) > 1 && tensor.stride(axis) != dense[axis]) return false;
  }
  return true;
}

/// NumPy gathers the elements as plain bits, since it has no bfloat16.
Value dense_copy(const nb::ndarray<nb::ro>& tensor, ElementType type) {
  const std::vector<size_t> shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  const nb::dlpack::dtype bits{static_cast<uint8_t>(Code::UInt), tensor.dtype().bits, 1};
  nb::ndarray<nb::numpy, nb::ro> view(tensor.data(), shape.size(), shape.data(), nb::handle(),
                                      tensor.stride_ptr(), bits);
  return share_array(view.cast(nb::rv_policy::reference).attr("copy")()).reinterpreted(type);
}

[[noreturn]] void refuse_to_share(nb::handle object) {
  fail(ErrorKind::kInvalidArgument,
       "this {} cannot be shared by DLPack: it must be contiguous, and need no gradient",
       nb::inst_name(object).c_str());
}

template <typename... Access>
nb::object export_as(const Value& value, nb::dlpack::dtype type) {
  Tensor tensor = value.tensor();
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(std::make_unique<Value>(value).release(), release_exported);
  const int device = value.location() ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::cast(nb::ndarray<nb::array_api, Access...>(tensor.data(), shape.size(), shape.data(),
                                                        owner, nullptr, type, device,
                                                        value.location().value_or(0)));
}

}  // namespace

std::optional<Value> from_dlpack(nb::handle object) {
  const bool is_capsule = PyCapsule_CheckExact(object.ptr());
  if (!is_capsule && !nb::hasattr(object, "__dlpack__")) return std::nullopt;
  const nb::object capsule = is_capsule ? nb::borrow(object) : capsule_of(object);
  if (capsule.is_none()) {
    const nb::object where = nb::getattr(object, "__dlpack_device__", nb::none());
    if (!where.is_none() && nb::cast<int>(nb::int_(where()[0])) == nb::device::cuda::value) {
      refuse_to_share(object);
    }
    return std::nullopt;
  }
  const Imported imported = import_tensor(capsule);
  const auto tensor = std::make_shared<nb::ndarray<nb::ro>>(imported.tensor);
  const ElementType type = element_type_of(tensor->dtype());
  void* data = const_cast<void*>(tensor->data());
  if (tensor->device_type() == nb::device::cuda::value) {
    if (!is_row_major(*tensor)) refuse_to_share(object);
    const EngineCall call;
    return Value::borrow(type, shape_of(*tensor), data, tensor->device_id(), tensor);
  }
  if (std::ranges::find(kHostDevices, tensor->device_type()) == kHostDevices.end()) {
    fail(ErrorKind::kInvalidArgument, "DLPack's device type {} is not supported",
         tensor->device_type());
  }
  if (!is_row_major(*tensor) || reinterpret_cast<uintptr_t>(data) % tensor->itemsize() != 0) {
    return dense_copy(*tensor, type);
  }
  return Value(Tensor::view(type, shape_of(*tensor), data, tensor), kHost,
               imported.is_writable ? Value::Access::kReadWrite : Value::Access::kReadOnly);
}

nb::object to_dlpack(const Value& value) {
  const std::optional<nb::dlpack::dtype> type = dlpack_type_of(value.tensor().type());
  if (!type) throw nb::buffer_error("DLPack has no type for this tensor's elements");
  return value.is_read_only() ? export_as<nb::ro>(value, *type) : export_as<>(value, *type);
}

}  // namespace pellucid::python
