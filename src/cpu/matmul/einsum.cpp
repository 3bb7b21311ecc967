// An Einsum that is a batch of matrix products of its two inputs, as they lie.

#include <algorithm>
#include <array>

#include "cpu/lowering.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/packing.h"
#include "ops/math/einsum_equation.h"

namespace pellucid::cpu {
namespace {

/// One label of the equation, in the GEMM of a left and a right operand.
struct Axis {
  int64_t size = 1;
  /// Each operand's axis with this label, or -1 where it does not vary by it.
  int left = -1;
  int right = -1;
  int output = -1;
};
using Axes = std::vector<Axis>;

/// Leaves out the labels of size 1. Nothing for a diagonal, or for a sum within one operand.
std::optional<Axes> axes_of(const Node& node, const Target& target) {
  const Subscripts subscripts = einsum_subscripts(node, target.builder.input_facts(node)).value();
  Axes axes(subscripts.sizes.size());
  for (const int side : {0, 1}) {
    const Shape shape = target.shape(node.inputs[side]);
    for (int position = 0; position < std::ssize(shape); ++position) {
      if (shape[position] == 1) continue;
      Axis& axis = axes[subscripts.inputs[side][position]];
      int& own = side == 0 ? axis.left : axis.right;
      if (own >= 0) return std::nullopt;
      own = position;
      axis.size = shape[position];
    }
  }
  for (int position = 0; position < std::ssize(subscripts.output); ++position) {
    axes[subscripts.output[position]].output = position;
  }
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  const auto is_lone_sum = [](const Axis& axis) {
    return axis.output < 0 && std::min(axis.left, axis.right) < 0;
  };
  if (std::ranges::any_of(axes, is_lone_sum)) return std::nullopt;
  return axes;
}

/// Which input is the right operand, whose own axes are the columns: a constant, as that is packed
/// once, or else the one that leaves the output nearer to row-major. Nothing if neither has any.
std::optional<int> right_input(const Node& node, const Axes& axes, const Target& target) {
  std::array last_own = {-1, -1};
  for (const Axis& axis : axes) {
    if (axis.right < 0) last_own[0] = std::max(last_own[0], axis.output);
    if (axis.left < 0) last_own[1] = std::max(last_own[1], axis.output);
  }
  for (const int side : {1, 0}) {
    if (last_own[side] >= 0 && target.builder.weight(node.inputs[side])) return side;
  }
  if (last_own[0] == last_own[1]) return std::nullopt;
  return last_own[0] > last_own[1] ? 0 : 1;
}

/// How `operand` lies along `axes`. `side` is Axis::left or Axis::right.
Layout along(const Axes& axes, const Layout& operand, int Axis::* side) {
  Layout layout;
  for (const Axis& axis : axes) {
    layout.shape.push_back(axis.size);
    layout.strides.push_back(axis.*side < 0 ? 0 : operand.strides[axis.*side]);
  }
  return layout;
}

struct Run {
  int64_t size = 1;
  int64_t stride = 0;
  size_t axes = 0;
};

/// Removes from `layout` the last axes that one stride walks through.
Run take_run(Layout& layout) {
  Run run;
  for (; layout.rank() > 0; ++run.axes) {
    if (run.axes == 0) run.stride = layout.strides.back();
    if (layout.strides.back() != run.size * run.stride) break;
    run.size *= layout.shape.back();
    layout.shape.pop_back();
    layout.strides.pop_back();
  }
  return run;
}

/// The parts that the axes play, each outermost first.
struct Roles {
  Axes batch;
  Axes rows;
  Axes depth;
  Axes columns;
};

Roles roles_of(Axes axes, const Layout& right) {
  const auto stride = [&](const Axis& axis) {
    return axis.right < 0 ? 0 : std::abs(right.strides[axis.right]);
  };
  // In the right operand's own order, so that the packed form of a weight follows from its strides.
  const auto is_outer = [&](const Axis& a, const Axis& b) {
    return std::pair(-stride(a), a.output) < std::pair(-stride(b), b.output);
  };
  std::ranges::sort(axes, is_outer);
  Roles roles;
  for (const Axis& axis : axes) {
    (axis.output < 0  ? roles.depth
     : axis.right < 0 ? roles.rows
     : axis.left < 0  ? roles.columns
                      : roles.batch)
        .push_back(axis);
  }
  // Packing takes one stride for the columns, so the outer ones that it does not reach join the
  // batch.
  Layout columns = along(roles.columns, right, &Axis::right);
  take_run(columns);
  const auto reached = roles.columns.begin() + columns.rank();
  roles.batch.insert(roles.batch.end(), roles.columns.begin(), reached);
  roles.columns.erase(roles.columns.begin(), reached);
  std::ranges::sort(roles.batch, is_outer);
  return roles;
}

/// The order in which the GEMMs write the output's axes. Those of size 1 may go anywhere.
AxisOrder output_order(const Roles& roles, const Shape& shape) {
  AxisOrder order = row_major(static_cast<int>(shape.size()));
  std::erase_if(order, [&](int axis) { return shape[axis] != 1; });
  for (const Axes* axes : {&roles.batch, &roles.rows, &roles.columns}) {
    for (const Axis& axis : *axes) order.push_back(axis.output);
  }
  return order;
}

}  // namespace

bool lower_einsum(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  if (node.inputs.size() != 2 || !target.holds_floats(node.inputs[1])) return false;
  std::optional<Axes> axes = axes_of(node, target);
  const std::optional<int> side = axes ? right_input(node, *axes, target) : std::nullopt;
  if (!side) return false;
  if (*side == 0) {
    for (Axis& axis : *axes) std::swap(axis.left, axis.right);
  }
  const std::string& right_name = node.inputs[*side];
  const Operand right = packing_source(right_name, target);
  const Roles roles = roles_of(std::move(*axes), right);

  Layout right_depth = along(roles.depth, right, &Axis::right);
  const Run run = take_run(right_depth);
  const Run taps = take_run(right_depth);
  if (right_depth.rank() > 0) return false;
  Layout right_columns = along(roles.columns, right, &Axis::right);
  const Run columns = take_run(right_columns);

  const Operand left = builder.input(node.inputs[1 - *side]);
  const Operand output =
      builder.output(node.outputs[0], output_order(roles, target.shape(node.outputs[0])));
  const Matrices matrices{offsets_of(along(roles.batch, right, &Axis::right)),
                          columns.size,
                          columns.stride,
                          run.size,
                          run.stride,
                          taps.size,
                          taps.stride};
  GemmBatch gemms{
      .columns = columns.size,
      .a = left.address,
      .depth_offsets = offsets_of(along(roles.depth, left, &Axis::left)),
      .c = output.address,
      .c_stride = columns.size,
  };
  if (!target.is_fast(node) ||
      !gemms.round_constant(builder.weight(right_name), matrices, target)) {
    gemms.b = plan_packing(right_name, right, matrices, target);
  }
  gemms.set_rows(along(roles.rows, left, &Axis::left));
  const int64_t packed_size =
      matrices.depth() * Panels(target.kernels, columns.size).padded_columns();
  for (const int64_t offset : offsets_of(along(roles.batch, left, &Axis::left))) {
    const int64_t i = std::ssize(gemms.members);
    gemms.members.push_back({offset, i * packed_size, i * gemms.rows * columns.size});
  }
  emit_gemms(std::move(gemms), target);
  builder.name_kernel("gemm");
  return true;
}

}  // namespace pellucid::cpu
