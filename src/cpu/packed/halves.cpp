#include "cpu/packed/halves.h"

#include <algorithm>
#include <array>

namespace pellucid::cpu {

kernels::Storage storage_of(ElementType type) {
  if (type == ElementType::kFloat16) return kernels::Storage::kFloat16;
  return type == ElementType::kBfloat16 ? kernels::Storage::kBfloat16 : kernels::Storage::kFloat32;
}

Tensor narrowest(const Tensor& tensor, const kernels::Kernels& kernels) {
  if (tensor.type() != ElementType::kFloat32) return tensor;
  const float* values = tensor.values<float>().data();
  for (const ElementType type : {ElementType::kBfloat16, ElementType::kFloat16}) {
    // The first few tell most tensors apart, before any memory is taken.
    std::array<uint16_t, 64> first{};
    const int64_t count = std::min(tensor.size(), std::ssize(first));
    if (!kernels.narrow(storage_of(type), values, count, first.data())) continue;
    Tensor narrow(type, tensor.shape());
    if (kernels.narrow(storage_of(type), values, tensor.size(), narrow.data())) return narrow;
  }
  return tensor;
}

Tensor Widened::pack(const Tensor& plain, const Target& target) const {
  Tensor form(ElementType::kFloat32, plain.shape());
  target.kernels.widen(storage_of(plain.type()), plain.data(), plain.size(),
                       form.values<float>().data());
  return form;
}

}  // namespace pellucid::cpu
