#pragma once

// What a node's attributes and inputs ask for, with the differences between opsets resolved.
// Reference kernels, passes and back ends all read them here. Each function takes a node that its
// shape rule has accepted, and returns nothing when the answer depends on a value not yet known.

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

/// In earlier opsets, broadcasting follows a node's attributes.
inline constexpr int kNumpyBroadcastingSince = 7;

/// The shape under which the second input of a binary operator or PRelu broadcasts by NumPy's
/// rules. It differs from `second` only before opset 7.
Shape aligned_second_shape(const Node& node, const Shape& first, const Shape& second);

struct ClipBounds {
  /// Infinite where the node gives none.
  double least = 0;
  double most = 0;
};
std::optional<ClipBounds> clip_bounds(const Node& node, Inputs<Fact> inputs);

/// For a Reduce* node: the axes, ascending and distinct. Empty when it reduces nothing.
std::optional<std::vector<int>> reduced_axes(const Node& node, Inputs<Fact> inputs);

/// Axes [begin, end), taken together.
struct AxisRange {
  int begin = 0;
  int end = 0;
};
/// For Softmax and LogSoftmax.
AxisRange softmax_axes(const Node& node, int rank);

/// For Transpose: output axis i is input axis result[i].
std::vector<int> transpose_permutation(const Node& node, int rank);

struct SliceAxis {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};
/// For Slice of a concrete input: one entry for each of its axes.
std::optional<std::vector<SliceAxis>> slice_axes(const Node& node, Inputs<Fact> inputs);

/// For Pad: the amounts before each axis, then after each axis. Negative ones crop.
std::optional<std::vector<int64_t>> pad_amounts(const Node& node, Inputs<Fact> inputs);

/// Whether a BatchNormalization is y = x * scale[c] + shift[c]: in inference mode, with one set of
/// statistics for each channel and no other outputs.
bool is_plain_batch_norm(const Node& node);

}  // namespace pellucid
