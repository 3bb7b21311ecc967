#include "ops/control/pieces.h"

#include <algorithm>
#include <string>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "core/tensor/string_memory.h"
#include "ops/shapes/dim.h"

namespace pellucid {
namespace {

void copy_elements(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count) {
  if (source.type() == ElementType::kString) {
    std::copy_n(source.values<std::string>().data() + from, count,
                target.values<std::string>().data() + to);
  } else {
    const size_t width = byte_size_of(source.type(), 1);
    std::copy_n(source.data() + from * width, count * width, target.data() + to * width);
  }
}

/// For a tensor that is not empty.
int64_t rows_before(const Tensor& tensor, int axis) {
  return element_count(std::span(tensor.shape()).first(axis));
}

Tensor cut(const Tensor& whole, int axis, int64_t start, Shape shape) {
  Tensor piece(whole.type(), std::move(shape));
  if (piece.size() == 0) return piece;
  const int64_t rows = rows_before(whole, axis);
  const int64_t pitch = whole.size() / rows;
  const int64_t offset = start * (pitch / whole.shape()[axis]);
  const int64_t length = piece.size() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    copy_elements(whole, row * pitch + offset, piece, row * length, length);
  }
  if (piece.type() != ElementType::kString) return piece;
  return with_reservation(piece, Reservation(character_count(piece)));
}

Tensor join(std::span<const Tensor> pieces, int axis, Shape shape) {
  Tensor whole(pieces.front().type(), std::move(shape));
  if (whole.size() == 0) return whole;
  const int64_t rows = rows_before(whole, axis);
  const int64_t pitch = whole.size() / rows;
  int64_t offset = 0;
  Reservation characters;
  for (const Tensor& piece : pieces) {
    characters.add(character_count(piece));
    const int64_t length = piece.size() / rows;
    for (int64_t row = 0; row < rows; ++row) {
      copy_elements(piece, row * length, whole, row * pitch + offset, length);
    }
    offset += length;
  }
  if (whole.type() != ElementType::kString) return whole;
  return with_reservation(std::move(whole), std::move(characters));
}

/// The sizes along `free_axis` may differ.
void require_alike(std::span<const Tensor> pieces, int free_axis) {
  const Tensor& first = pieces.front();
  if (!kTensorTypes.contains(first.type())) {
    fail(ErrorKind::kRuntime, "only tensors can be joined, not a {}", name_of(first.type()));
  }
  for (size_t i = 1; i < pieces.size(); ++i) {
    const Tensor& piece = pieces[i];
    bool fits = piece.type() == first.type() && piece.rank() == first.rank();
    for (int axis = 0; fits && axis < first.rank(); ++axis) {
      fits = axis == free_axis || piece.shape()[axis] == first.shape()[axis];
    }
    if (fits) continue;
    fail(ErrorKind::kRuntime, "the pieces do not fit together: the first is {} {}, number {} {} {}",
         name_of(first.type()), to_string(first.shape()), i, name_of(piece.type()),
         to_string(piece.shape()));
  }
}

}  // namespace

Tensor piece_of(const Tensor& whole, int axis, int64_t start, int64_t count) {
  Shape shape = whole.shape();
  shape[axis] = count;
  return cut(whole, axis, start, std::move(shape));
}

Tensor piece_at(const Tensor& whole, int axis, int64_t position) {
  Shape shape = whole.shape();
  shape.erase(shape.begin() + axis);
  return cut(whole, axis, position, std::move(shape));
}

Tensor concatenated(std::span<const Tensor> pieces, int axis) {
  require_alike(pieces, axis);
  Dim total = 0;
  for (const Tensor& piece : pieces) total = total + piece.shape()[axis];
  Shape shape = pieces.front().shape();
  shape[axis] = total.number();
  return join(pieces, axis, std::move(shape));
}

Tensor stacked(std::span<const Tensor> pieces, int axis) {
  require_alike(pieces, -1);
  Shape shape = pieces.front().shape();
  shape.insert(shape.begin() + axis, std::ssize(pieces));
  return join(pieces, axis, std::move(shape));
}

}  // namespace pellucid
