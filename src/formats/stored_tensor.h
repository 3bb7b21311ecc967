#pragma once

// What every file format needs to turn stored bytes into a tensor.

#include <cstddef>
#include <span>
#include <string_view>

#include "pellucid/tensor.h"

namespace pellucid {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The bytes that a file must hold for such a tensor. Throws kInvalidFile for an impossible shape.
size_t stored_size(ElementType type, const Shape& shape);

/// Copies the little-endian elements of any type but strings; each bool becomes 0 or 1, and
/// elements narrower than a byte are unpacked.
/// Throws kInvalidFile, before allocating, unless `bytes` has exactly the stored size.
Tensor tensor_from_bytes(ElementType type, Shape shape, std::string_view bytes);

/// `tensor` itself, unless its elements are narrower than a byte: then those packed into uint8, the
/// first in the lowest bits.
Tensor packed_for_storage(const Tensor& tensor);

}  // namespace pellucid
