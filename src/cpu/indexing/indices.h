#pragma once

// What gathers and scatters share.

#include <vector>

#include "cpu/elementwise/loop_nest.h"
#include "cpu/indexing/index_loops.h"
#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Offsets are worked out for so many indices at a time.
inline constexpr int64_t kOffsetsAtOnce = LoopNest::kPieceSize;

/// A row-major tensor of tuples, each with an index for each of `axes`.
struct Indices {
  Operand operand;
  std::vector<IndexedAxis> axes;

  int64_t tuples() const { return operand.size() / std::ssize(axes); }
  const void* tuple(const Frame& frame, int64_t number) const {
    const int64_t width = operand.type == ElementType::kInt32 ? 4 : 8;
    return frame.at<std::byte>(operand.address) + number * std::ssize(axes) * width;
  }
  /// Throws for the first index that is out of range, as the reference kernels do.
  void require_in_range(const Frame& frame) const;
};

/// Whether the loops can take a node's data and indices, which are its first two inputs, and
/// whether its output is large enough for that to pay.
bool is_indexable(const Node& node, const Target& target);

/// `count` axes of `data`, from `first` on.
std::vector<IndexedAxis> indexed_axes(const Layout& data, int first, int64_t count);

/// For GatherElements and ScatterElements, walks the indices in order. Layout 0 is theirs, and 1
/// gives the element of `data` that an index of zero would name.
LoopNest element_nest(const Layout& indices, const Layout& data, int axis);

}  // namespace pellucid::cpu
