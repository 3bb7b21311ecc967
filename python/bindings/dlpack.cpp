#include "bindings/dlpack.h"

#include <array>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include "bindings/engine_call.h"
#include "core/fail.h"
#include "core/tensor/element_types.h"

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

}  // namespace

std::optional<Value> from_cuda_dlpack(nb::handle object) {
  const nb::object where = nb::getattr(object, "__dlpack_device__", nb::none());
  if (where.is_none() || nb::cast<int>(nb::int_(where()[0])) != nb::device::cuda::value)
    return std::nullopt;
  using Foreign = nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda>;
  const auto foreign = std::make_shared<Foreign>();
  if (!nb::try_cast(object, *foreign, false)) {
    fail(ErrorKind::kInvalidArgument,
         "this {} cannot be shared by DLPack: it must be contiguous, and need no gradient",
         nb::inst_name(object).c_str());
  }
  const EngineCall call;
  return Value::borrow(element_type_of(foreign->dtype()),
                       Shape(foreign->shape_ptr(), foreign->shape_ptr() + foreign->ndim()),
                       const_cast<void*>(foreign->data()), foreign->device_id(), foreign);
}

nb::ndarray<nb::array_api> to_cuda_dlpack(const Value& value) {
  Tensor tensor = value.tensor();
  const std::optional<nb::dlpack::dtype> type = dlpack_type_of(tensor.type());
  if (!type) throw nb::buffer_error("DLPack has no type for this tensor's elements");
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(std::make_unique<Value>(value).release(), release_exported);
  return {tensor.data(),
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          *type,
          nb::device::cuda::value,
          value.location().value()};
}

}  // namespace pellucid::python
