// Reductions, running sums and rankings on plain loops, in the layout of their input.

#include <limits>

#include "core/numeric/convert.h"
#include "cpu/reduce/reduction.h"
#include "cpu/typed/axis_loops.h"
#include "cpu/typed/typed.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

std::vector<bool> only_axis(int64_t axis, int rank) {
  std::vector<bool> marks(rank);
  marks[normalize_axis(axis, rank)] = true;
  return marks;
}

/// Of the element at which a strip's first line is entered.
int64_t start_of(const Strip& strip, const Extents& extents, bool backwards) {
  return strip.offset + (backwards ? (extents.length - 1) * extents.inner : 0);
}

Lines lines_of(const Strip& strip, const Extents& extents, bool backwards, const std::byte* data,
               int64_t width) {
  data += start_of(strip, extents, backwards) * width;
  const int64_t step = backwards ? -extents.inner : extents.inner;
  return extents.inner == 1 ? Lines{data, strip.rows, extents.length, strip.stride, step}
                            : Lines{data, strip.columns, extents.length, 1, step};
}

struct PlannedLines {
  Extents extents;
  Address results;
};

PlannedLines emit_line_loop(LineLoop loop, const std::vector<bool>& reduced, bool backwards,
                            const Node& node, PlanBuilder& builder) {
  const AxisOrder order = reducible_order(builder.input(node.inputs[0]), reduced);
  const Operand x = builder.input(node.inputs[0], order);
  const Extents extents = extents_of(x.shape, order, reduced).value();
  const bool keeps_axes = builder.fact(node.outputs[0]).rank() == x.rank();
  const Operand y =
      builder.output(node.outputs[0], keeps_axes ? order : remaining_order(order, reduced));
  builder.emit([loop, extents, backwards, from = x.address, width = bits_of(x.type) / 8,
                to = y.address, result_width = bits_of(y.type) / 8](const Frame& frame) {
    for_each_strip(extents, frame.threads, [&](const Strip& strip) {
      loop(lines_of(strip, extents, backwards, frame.at<std::byte>(from), width),
           frame.at<std::byte>(to) + strip.first_result * result_width);
    });
  });
  return {extents, y.address};
}

}  // namespace

bool lower_typed_reduction(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  // A mean of integers needs a wider sum.
  const bool is_mean =
      node.is("ReduceMean") && builder.fact(node.inputs[0]).type == ElementType::kFloat64;
  const bool is_sum = is_mean || node.is("ReduceSum");
  if (!is_sum && !node.is("ReduceMax") && !node.is("ReduceMin")) return false;
  if (!is_worth_a_loop(node.inputs[0], target)) return false;
  const LineLoop loop = reduction_loop(is_sum                 ? kernels::Reduction::kSum
                                       : node.is("ReduceMax") ? kernels::Reduction::kMax
                                                              : kernels::Reduction::kMin,
                                       builder.fact(node.inputs[0]).type);
  const auto axes = reduced_axes(node, builder.input_facts(node));
  if (loop == nullptr || !axes) return false;
  std::vector<bool> reduced(builder.fact(node.inputs[0]).rank());
  for (const int axis : *axes) reduced[axis] = true;
  const PlannedLines lines = emit_line_loop(loop, reduced, false, node, builder);
  if (is_mean) {
    builder.emit([lines](const Frame& frame) {
      const auto [outer, length, inner] = lines.extents;
      for (double& sum : std::span(frame.at<double>(lines.results), outer * inner)) {
        sum /= static_cast<double>(length);
      }
    });
  }
  builder.name_kernel(lines.extents.inner == 1 ? "reduce_rows" : "reduce_columns");
  return true;
}

bool lower_arg_extreme(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Shape shape = target.shape(node.inputs[0]);
  const LineLoop loop = position_loop(node.is("ArgMax"), builder.fact(node.inputs[0]).type);
  if (loop == nullptr || !is_worth_a_loop(node.inputs[0], target) ||
      element_count(shape) >= std::numeric_limits<int32_t>::max()) {
    return false;
  }
  const auto rank = static_cast<int>(shape.size());
  emit_line_loop(loop, only_axis(attribute<int64_t>(node, "axis"), rank),
                 attribute<bool>(node, "select_last_index"), node, builder);
  builder.name_kernel("rank");
  return true;
}

bool lower_cumulative_sum(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const RunningSumLoop loop = running_sum_loop(builder.fact(node.inputs[0]).type);
  if (loop == nullptr || !is_worth_a_loop(node.inputs[0], target)) return false;
  const Tensor* axis = builder.constant(node.inputs[1]);
  if (axis == nullptr) return false;

  const AxisOrder order = builder.input(node.inputs[0]).order();
  const Operand x = builder.input(node.inputs[0], order);
  const Extents extents =
      extents_of(x.shape, order, only_axis(to_integers(*axis).front(), x.rank())).value();
  builder.emit([loop, extents, from = x.address, width = bits_of(x.type) / 8,
                to = builder.output(node.outputs[0], order).address,
                exclusive = attribute<bool>(node, "exclusive"),
                reverse = attribute<bool>(node, "reverse")](const Frame& frame) {
    for_each_strip(extents, frame.threads, [&](const Strip& strip) {
      loop(lines_of(strip, extents, reverse, frame.at<std::byte>(from), width), exclusive,
           frame.at<std::byte>(to) + start_of(strip, extents, reverse) * width);
    });
  });
  builder.name_kernel("running_sum");
  return true;
}

bool lower_top_k(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const TopLoop loop =
      top_loop(attribute<bool>(node, "largest"), builder.fact(node.inputs[0]).type);
  if (loop == nullptr || !node.has_output(0) || !node.has_output(1) ||
      !is_worth_a_loop(node.inputs[0], target)) {
    return false;
  }
  const Shape shape = target.shape(node.inputs[0]);
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), static_cast<int>(shape.size()));
  const int64_t length = shape[axis];
  const int64_t k = target.shape(node.outputs[0])[axis];
  // For a large part of a long line, the reference kernel's partitions beat a heap.
  constexpr int64_t kFew = 64;
  if (k > kFew && 32 * k > length) return false;

  AxisOrder order = builder.input(node.inputs[0]).order();
  std::erase(order, axis);
  order.push_back(axis);
  const Operand x = builder.input(node.inputs[0], order);
  // The threads' rooms share no cache line.
  const int64_t room = 2 * k + 16;
  builder.emit([=, lines = x.size() / length, from = x.address, width = bits_of(x.type) / 8,
                values = builder.output(node.outputs[0], order).address,
                positions = builder.output(node.outputs[1], order).address,
                rooms = builder.scratch({target.threads(), room}, ElementType::kInt64).address](
                   const Frame& frame) {
    frame.threads.for_ranges(
        lines, ceil_div(kGrain, length), [&](int64_t begin, int64_t end, int thread_id) {
          loop({frame.at<std::byte>(from) + begin * length * width, end - begin, length, length, 1},
               k, frame.at<int64_t>(rooms) + thread_id * room,
               frame.at<std::byte>(values) + begin * k * width,
               frame.at<int64_t>(positions) + begin * k);
        });
  });
  builder.name_kernel("rank");
  return true;
}

}  // namespace pellucid::cpu
