#include "formats/stored_tensor.h"

#include <algorithm>
#include <cstring>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"

namespace pellucid {

size_t stored_size(ElementType type, const Shape& shape) {
  try {
    const int64_t count = element_count(shape);
    const int bits = stored_bits_of(type);
    return bits >= 8 ? byte_size_of(type, count) : (static_cast<size_t>(count) * bits + 7) / 8;
  } catch (const Error& error) {
    throw Error(ErrorKind::kInvalidFile, error.what());
  }
}

Tensor tensor_from_bytes(ElementType type, Shape shape, std::string_view bytes) {
  const size_t size = stored_size(type, shape);
  if (bytes.size() != size) {
    fail(ErrorKind::kInvalidFile, "{}{} takes {} bytes, but the file holds {}", name_of(type),
         to_string(shape), size, bytes.size());
  }
  Tensor tensor(type, std::move(shape));
  if (type == ElementType::kBool) {
    std::ranges::transform(bytes, tensor.values<bool>().begin(),
                           [](char byte) { return byte != 0; });
  } else if (const size_t bits = stored_bits_of(type); bits < 8) {
    const auto* packed = reinterpret_cast<const std::byte*>(bytes.data());
    const auto mask = static_cast<std::byte>((1 << bits) - 1);
    size_t bit = 0;
    for (std::byte& element : std::span(tensor.data(), tensor.byte_size())) {
      element = packed[bit / 8] >> bit % 8;
      if (bit % 8 + bits > 8) element |= packed[bit / 8 + 1] << (8 - bit % 8);
      element &= mask;
      bit += bits;
    }
  } else if (size != 0) {
    std::memcpy(tensor.data(), bytes.data(), size);
  }
  return tensor;
}

Tensor packed_for_storage(const Tensor& tensor) {
  const size_t bits = stored_bits_of(tensor.type());
  if (bits >= 8) return tensor;
  const auto size = static_cast<int64_t>(stored_size(tensor.type(), tensor.shape()));
  Tensor packed(ElementType::kUint8, {size});
  std::fill_n(packed.data(), size, std::byte{0});
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  size_t bit = 0;
  for (const std::byte element : std::span(tensor.data(), tensor.byte_size())) {
    packed.data()[bit / 8] |= (element & mask) << bit % 8;
    if (bit % 8 + bits > 8) packed.data()[bit / 8 + 1] = (element & mask) >> (8 - bit % 8);
    bit += bits;
  }
  return packed;
}

}  // namespace pellucid
