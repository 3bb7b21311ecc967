#include "formats/stored_tensor.h"

#include <algorithm>
#include <cstring>

#include "core/element_types.h"
#include "core/fail.h"
#include "core/shape.h"

namespace pellucid {

size_t stored_size(ElementType type, const Shape& shape) {
  try {
    return byte_size_of(type, element_count(shape));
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
  } else if (size != 0) {
    std::memcpy(tensor.data(), bytes.data(), size);
  }
  return tensor;
}

}  // namespace pellucid
