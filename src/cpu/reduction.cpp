// Sums, means and extremes over some axes, global pooling among them.

#include <algorithm>
#include <numeric>

#include "cpu/lowering.h"
#include "ops/arguments.h"

namespace pellucid::cpu {
namespace {

using kernels::Reduction;

/// A dense tensor as `outer` blocks of `length` rows of `inner`, reduced over the rows.
struct Extents {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// Nothing when the reduced axes do not lie side by side in `order`.
std::optional<Extents> extents_of(const Shape& shape, const AxisOrder& order,
                                  const std::vector<bool>& reduced) {
  Extents extents;
  for (const int axis : order) {
    if (shape[axis] == 1) continue;
    if (reduced[axis] && extents.inner > 1) return std::nullopt;
    (reduced[axis]        ? extents.length
     : extents.length > 1 ? extents.inner
                          : extents.outer) *= shape[axis];
  }
  return extents;
}

/// `order` without the reduced axes, numbered anew.
AxisOrder remaining_order(const AxisOrder& order, const std::vector<bool>& reduced) {
  AxisOrder remaining;
  for (const int axis : order) {
    if (reduced[axis]) continue;
    remaining.push_back(
        static_cast<int>(std::count(reduced.begin(), reduced.begin() + axis, false)));
  }
  return remaining;
}

struct ReductionAction {
  const kernels::Kernels& kernels;
  Reduction kind;
  float scale;
  Extents extents;
  Address input;
  Address output;

  void operator()(const Frame& frame) const {
    const int64_t length = extents.length;
    const int64_t inner = extents.inner;
    const float* x = frame.at(input);
    float* y = frame.at(output);
    if (inner == 1) {
      frame.threads.for_ranges(extents.outer, ceil_div(kGrain, length),
                               [&](int64_t begin, int64_t end, int) {
                                 kernels.reduce_rows(kind, {x + begin * length, length},
                                                     end - begin, length, scale, y + begin);
                               });
      return;
    }
    // Strips are as wide as the threads allow, since whole rows are read fastest.
    const int64_t strips =
        std::min(ceil_div(frame.threads.count(), extents.outer), ceil_div(length * inner, kGrain));
    const int64_t width = round_up(ceil_div(inner, strips), 16);
    const int64_t across = ceil_div(inner, width);
    frame.threads.for_ranges(extents.outer * across, ceil_div(kGrain, length * width),
                             [&](int64_t begin, int64_t end, int) {
                               for (int64_t task = begin; task < end; ++task) {
                                 const int64_t block = task / across;
                                 const int64_t column = task % across * width;
                                 kernels.reduce_columns(
                                     kind, {x + block * length * inner + column, inner}, length,
                                     std::min(width, inner - column), scale,
                                     y + block * inner + column);
                               }
                             });
  }
};

}  // namespace

bool lower_reduction(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  std::vector<bool> reduced(shape.size());
  if (node.op_type.starts_with("Global")) {
    std::fill(reduced.begin() + 2, reduced.end(), true);
  } else if (const auto axes = reduced_axes(node, builder.input_facts(node))) {
    for (const int axis : *axes) reduced[axis] = true;
  } else {
    return false;
  }

  AxisOrder order = builder.input(node.inputs[0]).order();
  if (!extents_of(shape, order, reduced)) {
    std::ranges::stable_partition(order, [&](int axis) { return !reduced[axis]; });
  }
  const Extents extents = extents_of(shape, order, reduced).value();
  const Operand input = builder.input(node.inputs[0], order);
  const bool keeps_axes = builder.fact(node.outputs[0]).rank() == input.rank();
  const Operand output =
      builder.output(node.outputs[0], keeps_axes ? order : remaining_order(order, reduced));

  const bool is_mean = node.is("ReduceMean") || node.is("GlobalAveragePool");
  const Reduction kind = is_mean || node.is("ReduceSum") ? Reduction::kSum
                         : node.is("ReduceMin")          ? Reduction::kMin
                                                         : Reduction::kMax;
  const float scale = is_mean ? 1 / static_cast<float>(extents.length) : 1;
  builder.emit(
      ReductionAction{target.kernels, kind, scale, extents, input.address, output.address});
  builder.name_kernel(extents.inner == 1 ? "reduce_rows" : "reduce_columns");
  return true;
}

}  // namespace pellucid::cpu
