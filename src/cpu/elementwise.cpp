// Operators that compute each element from those at the same place in their inputs.

#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "cpu/formula.h"
#include "cpu/functions.h"
#include "cpu/loop_nest.h"
#include "ops/arguments.h"

namespace pellucid::cpu {
namespace {

/// The order of the input with the most elements, so that the fewest have to be rearranged.
AxisOrder prevailing_order(std::span<const std::string> names, const Shape& shape,
                           PlanBuilder& builder) {
  Operand largest = builder.input(names.front());
  for (const std::string& name : names.subspan(1)) {
    if (Operand other = builder.input(name); other.size() > largest.size()) largest = other;
  }
  return largest.broadcast(shape).order();
}

/// A value as a Formula can read it for `output`.
Operand streamed(std::string_view name, const Operand& output, PlanBuilder& builder) {
  Operand operand = builder.input(name);
  const AxisOrder order = output.order();
  const auto innermost =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return output.shape[axis] > 1; });
  if (innermost == order.rend()) return operand;
  const int64_t stride = operand.broadcast(output.shape).strides[*innermost];
  if (stride == 0 || stride == 1) return operand;

  AxisOrder own;
  const int missing = output.rank() - operand.rank();
  for (const int axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return builder.input(name, own);
}

bool broadcasts_as_numpy(const Node& node, const Target& target) {
  if (node.inputs.size() != 2) return true;
  const Shape second = target.shape(node.inputs[1]);
  return aligned_second_shape(node, target.shape(node.inputs[0]), second) == second;
}

}  // namespace

bool lower_elementwise(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto function = function_of(node, builder);
  const auto operation = operation_of(node);
  if (!function && !(operation && node.inputs.size() > 1 && broadcasts_as_numpy(node, target))) {
    return false;
  }

  const auto names = std::span(node.inputs).first(function ? 1 : node.inputs.size());
  const Operand output = builder.output(
      node.outputs[0], prevailing_order(names, target.shape(node.outputs[0]), builder));
  Formula formula;
  Formula::Term result = formula.input(streamed(names.front(), output, builder));
  if (function) formula.apply(*function, result);
  for (const std::string& name : names.subspan(1)) {
    result = formula.apply(*operation, result, formula.input(streamed(name, output, builder)));
  }
  formula.emit(target, output);
  builder.name_kernel("elementwise");
  return true;
}

bool lower_where(const Node& node, const Target& target) {
  if (!target.holds_floats(node.outputs[0])) return false;
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.outputs[0]);
  const Operand output =
      builder.output(node.outputs[0], prevailing_order(node.inputs, shape, builder));
  std::vector<Layout> layouts;
  std::vector<Address> addresses;
  for (const std::string& name : node.inputs) {
    const Operand input = streamed(name, output, builder);
    layouts.push_back(input.broadcast(shape));
    addresses.push_back(input.address);
  }
  layouts.push_back(output);
  addresses.push_back(output.address);

  builder.emit([select = target.kernels.select, nest = LoopNest(layouts, output.order()),
                addresses](const Frame& frame) {
    nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
      const auto start = [&](size_t i) { return frame.at(addresses[i]) + nest.offset(i, piece); };
      const auto source = [&](size_t i) {
        return kernels::Source{start(i), nest.row_stride(i), nest.column_stride(i) == 0};
      };
      select({frame.at<uint8_t>(addresses[0]) + nest.offset(0, piece), nest.row_stride(0),
              nest.column_stride(0) == 0},
             source(1), source(2), {start(3), nest.row_stride(3), piece.rows, piece.columns});
    });
  });
  builder.name_kernel("elementwise");
  return true;
}

bool lower_batch_norm(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  if (!is_plain_batch_norm(node) || shape.size() < 2) return false;
  std::vector<std::vector<double>> parameters;
  for (const std::string& name : std::span(node.inputs).subspan(1)) {
    const Tensor* known = builder.constant(name);
    if (known == nullptr) return false;
    parameters.push_back(to_doubles(*known));
  }
  std::vector<double>& scale = parameters[0];
  const std::vector<double>& variance = parameters[3];
  const double epsilon = node.attributes.real("epsilon", 1e-5F);
  for (size_t c = 0; c < scale.size(); ++c) scale[c] /= std::sqrt(variance[c] + epsilon);

  const Operand output = builder.output(node.outputs[0], builder.input(node.inputs[0]).order());
  Formula formula;
  const auto per_channel = [&](const std::vector<double>& values) {
    Shape column(shape.size() - 1, 1);
    column[0] = shape[1];
    const Tensor tensor = Tensor::of(column, std::vector<float>(values.begin(), values.end()));
    return formula.input(
        {Layout::dense(column, row_major(tensor.rank())), tensor.type(), builder.embed(tensor)});
  };
  Formula::Term term = formula.input(streamed(node.inputs[0], output, builder));
  term = formula.apply(kernels::Binary::kSub, term, per_channel(parameters[2]));
  term = formula.apply(kernels::Binary::kMul, term, per_channel(scale));
  formula.apply(kernels::Binary::kAdd, term, per_channel(parameters[1]));
  formula.emit(target, output);
  builder.name_kernel("elementwise");
  return true;
}

}  // namespace pellucid::cpu
