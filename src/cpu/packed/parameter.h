#pragma once

#include <algorithm>
#include <cstdint>

#include "pellucid/tensor.h"

namespace pellucid::cpu {

/// A further constant that a format depends on, such as zero points. It is compared by value, since
/// each plan may work it out anew.
struct Parameter {
  Parameter() = default;
  /// Absent for null.
  explicit Parameter(const Tensor* given) : tensor(given != nullptr ? *given : Tensor()) {}

  bool is_present() const { return tensor.type() != ElementType::kUndefined; }
  const uint8_t* bytes() const { return reinterpret_cast<const uint8_t*>(tensor.data()); }

  bool operator==(const Parameter& other) const {
    return tensor.type() == other.tensor.type() && tensor.shape() == other.tensor.shape() &&
           (bytes() == other.bytes() ||
            std::equal(bytes(), bytes() + tensor.byte_size(), other.bytes()));
  }

  Tensor tensor;
};

}  // namespace pellucid::cpu
