// Reductions, softmax and normalisation: the operators that work along some axes.

#include <algorithm>

#include "gpu/lowering/formula.h"
#include "ops/schema/arguments.h"

namespace pellucid::gpu {
namespace {

/// Of a row-major value.
Rows rows_of(std::span<const int64_t> shape, AxisRange axes) {
  const int64_t length = element_count(shape.subspan(axes.begin, axes.end - axes.begin));
  return {static_cast<uint32_t>(element_count(shape) / length), static_cast<uint32_t>(length),
          Divisor(element_count(shape.subspan(axes.end)))};
}

}  // namespace

bool lower_reduction(const Node& node, const Target& target, Reduction::Kind kind) {
  PlanBuilder& builder = target.builder;
  const int rank = builder.fact(node.inputs[0]).rank();
  AxisOrder order = row_major(rank);
  const std::optional<std::vector<int>> axes = node.op_type.starts_with("Global")
                                                   ? std::vector(order.begin() + 2, order.end())
                                                   : reduced_axes(node, builder.input_facts(node));
  if (!axes) return false;

  // Axes that are not neighbours are made so, at the end.
  const auto count = static_cast<int>(axes->size());
  AxisRange range{rank - count, rank};
  if (count > 0 && axes->back() - axes->front() + 1 == count) {
    range = {axes->front(), axes->back() + 1};
  } else {
    std::erase_if(order, [&](int axis) { return std::ranges::binary_search(*axes, axis); });
    order.insert(order.end(), axes->begin(), axes->end());
  }
  const Operand input = builder.input(node.inputs[0], order);
  target.emit({Reduction{rows_of(input.permuted(order).shape, range), kind}},
              target.output_of(node).address, {input.address});
  builder.name_kernel("reduce");
  return true;
}

bool lower_softmax(const Node& node, const Target& target) {
  const Operand input = target.row_major_input(node.inputs[0]);
  const Rows rows = rows_of(input.shape, softmax_axes(node, input.rank()));
  target.emit({Softmax{rows, node.is("LogSoftmax")}}, target.output_of(node).address,
              {input.address});
  target.builder.name_kernel("softmax");
  return true;
}

bool lower_layer_norm(const Node& node, const Target& target) {
  const std::optional<RowNorm> norm = row_norm_of(node, target.builder);
  if (!norm || !norm->has_terms_by_row) return false;
  const auto address_of = [&](std::string_view name) {
    return name.empty() ? Address{} : target.row_major_input(name).address;
  };
  const Operand input = target.row_major_input(node.inputs[0]);
  const Addresses inputs{input.address, address_of(norm->scale), address_of(norm->bias)};
  const Rows rows = rows_of(input.shape, {norm->axis, input.rank()});
  target.emit({Normalization{rows, norm->centers, norm->epsilon}}, target.output_of(node).address,
              inputs);
  target.builder.name_kernel("normalize");
  return true;
}

bool lower_instance_norm(const Node& node, const Target& target) {
  Formula formula(target);
  formula.apply({Operation::kMultiplyAdd,
                 {formula.input(Formula::Earlier{}), formula.per_channel(node.inputs[1]),
                  formula.per_channel(node.inputs[2])}});
  const int rank = target.builder.fact(node.inputs[0]).rank();
  if (rank < 2 || !formula.fits(rank) || !target.holds_floats(node.inputs[1]) ||
      !target.holds_floats(node.inputs[2])) {
    return false;
  }
  const Operand input = target.row_major_input(node.inputs[0]);
  const Operand output = target.output_of(node);
  const float epsilon = attribute<float>(node, "epsilon");
  target.emit({Normalization{rows_of(input.shape, {2, rank}), true, epsilon}}, output.address,
              {input.address});
  formula.emit(output);
  target.builder.name_kernel("normalize+elementwise");
  return true;
}

}  // namespace pellucid::gpu
