#pragma once

// What the operators share that read or write blocks of elements at places given by indices.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/shapes/fact.h"

namespace pellucid {

[[noreturn]] void fail_index(int64_t index, int64_t size);

/// Brings an index from [-size, size) into [0, size); throws for any other.
inline int64_t checked_position(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail_index(index, size);
  return index < 0 ? index + size : index;
}

/// Some blocks of a tensor that is cut into blocks of `length` elements.
struct BlockList {
  std::vector<int64_t> numbers;
  int64_t length = 1;
};

/// Fills `target` with the given blocks of `source`, one after the other.
void read_blocks(const Tensor& source, const BlockList& blocks, Tensor& target);
/// The reverse: puts the elements of `source` into the given blocks of `target`, in order.
void write_blocks(const Tensor& source, const BlockList& blocks, Tensor& target);

/// The slices at `positions` along an axis.
BlockList slices_at(const Shape& shape, int axis, std::span<const int64_t> positions);

/// The blocks that the tuples along the last axis of `indices` name, as in GatherND and ScatterND.
BlockList blocks_at_tuples(const Shape& shape, const Tensor& indices, int batch_rank);
/// Checks such indices, and gives the shape of those blocks together if its rank is known.
std::optional<Dims> dims_at_tuples(const Fact& data, const Fact& indices, int64_t batch_rank);

}  // namespace pellucid
