#pragma once

// What TensorScatter asks for. Its reference kernel and the back ends read it here.

#include <cstdint>

#include "core/tensor/shape.h"
#include "graph/node.h"

namespace pellucid {

/// Writes updates of [outer, length, inner] into a cache of [outer, room, inner].
struct CacheUpdate {
  /// For a cache that is not empty.
  CacheUpdate(const Node& node, const Shape& cache, const Shape& updates);

  /// Where the updates start for one of write_indices. Throws when they do not fit.
  int64_t first_place(int64_t index) const;

  /// Whether updates that reach the end of the room go on at its start.
  bool wraps;
  int64_t outer;
  int64_t room;
  int64_t length;
  int64_t inner;
};

}  // namespace pellucid
