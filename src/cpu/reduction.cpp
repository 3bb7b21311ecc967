// Sums, means and extremes over some axes, global pooling among them.

#include "cpu/reduction.h"

#include <algorithm>
#include <numeric>

#include "ops/arguments.h"

namespace pellucid::cpu {
namespace {

using kernels::Reduction;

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
    const auto reduce = extents.inner == 1 ? kernels.reduce_rows : kernels.reduce_columns;
    for_each_strip(extents, frame.threads, [&](const Strip& strip) {
      reduce(kind, {frame.at(input) + strip.offset, strip.stride}, strip.rows, strip.columns, scale,
             frame.at(output) + strip.first_result);
    });
  }
};

}  // namespace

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

AxisOrder reducible_order(const Layout& layout, const std::vector<bool>& reduced) {
  AxisOrder order = layout.order();
  if (!extents_of(layout.shape, order, reduced)) {
    std::ranges::stable_partition(order, [&](int axis) { return !reduced[axis]; });
  }
  return order;
}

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

  const AxisOrder order = reducible_order(builder.input(node.inputs[0]), reduced);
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
