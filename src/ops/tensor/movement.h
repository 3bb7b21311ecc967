#pragma once

// What the operators that move data share.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/tensor/shape.h"
#include "ops/schema/operator.h"

namespace pellucid {

inline constexpr Types<int32_t, int64_t> kIndexTypes;

/// The elements, as far as they are known, of an input that lists sizes or positions. Nothing when
/// even their number is unknown.
std::optional<Dims> listed_dims(const Fact& list, std::string_view what);

/// The axes that a node names, in [0, rank); or, where it names none, the first `count`.
std::vector<int> axes_or_first(std::span<const int64_t> axes, size_t count, int rank);

/// Gives the outputs the `elements` that `kernel` would move there from the first `data_inputs`
/// inputs, where those are small integer tensors known in part and the other inputs are known.
void carry_elements(const Node& node, Inputs<Fact> inputs, size_t data_inputs,
                    ReferenceKernel kernel, std::span<Fact> outputs);

/// The kernel of every operator whose first output holds the first input's elements in order.
void copy_input(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs);

/// Sets every element of `target` to the first element of `value`, which has the same type.
void fill_with(const Tensor& value, Tensor& target);

/// Fills `target`, in row-major order over `shape`, with the elements of `source` at
/// `start + sum(index * strides)`.
void copy_strided(const Tensor& source, int64_t start, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, Tensor& target);

/// For each position along an axis of a target, the position in the source, or kOutside.
using AxisMap = std::vector<int64_t>;
inline constexpr int64_t kOutside = -1;

/// Fills `target` from `source` through one map for each axis. A position that is outside along any
/// axis gets the first element of `filler`.
void copy_mapped(const Tensor& source, std::span<const AxisMap> maps, const Tensor& filler,
                 Tensor& target);

/// A tensor of rank 0.
Tensor scalar_of(ElementType type, double value);

/// A shape seen as [outer, size of one axis, inner].
struct AroundAxis {
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};
AroundAxis around_axis(std::span<const int64_t> shape, int axis);

}  // namespace pellucid
