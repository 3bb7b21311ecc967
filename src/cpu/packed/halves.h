#pragma once

// Weights that lie in 16 bits where that loses nothing.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// For float32 and the half types.
kernels::Storage storage_of(ElementType type);

/// A float32 tensor as bfloat16 or float16, if one of those holds every element. Else the tensor.
Tensor narrowest(const Tensor& tensor, const kernels::Kernels& kernels);

/// Calls `fill` with a tensor like `plain` but of `type`, and leaves its elements in `plain`. That
/// undoes narrowest().
template <typename Fill>
void fill_as(ElementType type, Tensor& plain, const kernels::Kernels& kernels, const Fill& fill) {
  if (type == plain.type()) return fill(plain);
  Tensor narrow(type, plain.shape());
  fill(narrow);
  kernels.widen(storage_of(type), narrow.data(), plain.size(), plain.values<float>().data());
}

/// The result of a Cast from a half type to float32, for kernels that read floats.
struct Widened {
  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const Widened&) const = default;
};

}  // namespace pellucid::cpu
