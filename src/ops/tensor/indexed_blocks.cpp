#include "ops/tensor/indexed_blocks.h"

#include <algorithm>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

template <bool kReads>
void copy_blocks(const Tensor& source, const BlockList& blocks, Tensor& target) {
  visit_storage(source.type(), [&]<typename T>(const T&) {
    const T* from = reinterpret_cast<const T*>(source.data());
    T* to = reinterpret_cast<T*>(target.data());
    const int64_t length = blocks.length;
    int64_t next = 0;
    for (const int64_t number : blocks.numbers) {
      const T* block = from + (kReads ? number : next) * length;
      T* place = to + (kReads ? next : number) * length;
      if (length == 1) {
        *place = *block;
      } else {
        std::copy_n(block, length, place);
      }
      ++next;
    }
  });
}

}  // namespace

void fail_index(int64_t index, int64_t size) {
  fail(ErrorKind::kInvalidArgument, "index {} is out of range for an axis of size {}", index, size);
}

void read_blocks(const Tensor& source, const BlockList& blocks, Tensor& target) {
  copy_blocks<true>(source, blocks, target);
}

void write_blocks(const Tensor& source, const BlockList& blocks, Tensor& target) {
  copy_blocks<false>(source, blocks, target);
}

BlockList slices_at(const Shape& shape, int axis, std::span<const int64_t> positions) {
  if (element_count(shape) == 0) return {};
  const auto [outer, size, inner] = around_axis(shape, axis);
  BlockList blocks{.length = inner};
  blocks.numbers.reserve(outer * positions.size());
  for (int64_t row = 0; row < outer; ++row) {
    for (const int64_t position : positions) blocks.numbers.push_back(row * size + position);
  }
  return blocks;
}

BlockList blocks_at_tuples(const Shape& shape, const Tensor& indices, int batch_rank) {
  const int64_t tuple_size = indices.shape().back();
  const std::span<const int64_t> sizes = std::span(shape).subspan(batch_rank, tuple_size);
  const std::span<const int64_t> list = std::span(indices.shape()).first(indices.rank() - 1);
  const int64_t per_batch = element_count(list.subspan(batch_rank));
  BlockList blocks{std::vector<int64_t>(element_count(list)),
                   element_count(std::span(shape).subspan(batch_rank + tuple_size))};
  const Tensor wide = convert(indices, ElementType::kInt64);
  const int64_t* index = wide.values<int64_t>().data();
  for (int64_t i = 0; i < std::ssize(blocks.numbers); ++i) {
    int64_t number = batch_rank == 0 ? 0 : i / per_batch;
    for (const int64_t size : sizes) number = number * size + checked_position(*index++, size);
    blocks.numbers[i] = number;
  }
  return blocks;
}

std::optional<Dims> dims_at_tuples(const Fact& data, const Fact& indices, int64_t batch_rank) {
  require_type(indices, kIndexTypes, "the indices");
  require_least_rank(indices, 1, "the tensor of indices");
  if (!data.dims || !indices.dims) return std::nullopt;
  if (batch_rank < 0 || batch_rank >= indices.rank() || batch_rank > data.rank()) {
    fail(ErrorKind::kRuntime, "'batch_dims' of {} does not fit data of shape {} and indices of {}",
         batch_rank, to_string(*data.dims), to_string(*indices.dims));
  }
  const Dim tuple_size = indices.dims->back();
  if (!tuple_size.is_number()) return std::nullopt;
  if (tuple_size.number() > data.rank() - batch_rank) {
    fail(ErrorKind::kRuntime, "tuples of {} indices are too long for data of shape {}",
         tuple_size.number(), to_string(*data.dims));
  }
  Dims dims(indices.dims->begin(), indices.dims->end() - 1);
  for (int axis = 0; axis < batch_rank; ++axis) {
    dims[axis] = merge_dims((*data.dims)[axis], dims[axis], "the batch sizes of data and indices");
  }
  dims.insert(dims.end(), data.dims->begin() + batch_rank + tuple_size.number(), data.dims->end());
  return dims;
}

}  // namespace pellucid
