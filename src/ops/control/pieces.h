#pragma once

// Cutting tensors up and putting them together, for sequences and loops. Each result has memory of
// its own. Axes are in [0, rank).

#include <cstdint>
#include <span>

#include "pellucid/tensor.h"

namespace pellucid {

/// The positions [start, start + count) along `axis`.
Tensor piece_of(const Tensor& whole, int axis, int64_t start, int64_t count);
/// One position along `axis`, without that axis.
Tensor piece_at(const Tensor& whole, int axis, int64_t position);

/// These take at least one piece, and throw unless the pieces fit together.
Tensor concatenated(std::span<const Tensor> pieces, int axis);
/// Along a new axis, which has the number `axis` in the result.
Tensor stacked(std::span<const Tensor> pieces, int axis);

}  // namespace pellucid
