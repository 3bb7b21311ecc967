// Operators that rescale each row by its own statistics.

#include <algorithm>

#include "cpu/reduce/standardization.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

/// Plans `kernel(frame, x, y)` over the rows that the axes in `range` make of the first input.
template <typename Kernel>
void plan_rows(const Node& node, AxisRange range, PlanBuilder& builder, const Kernel& kernel) {
  AxisOrder order = builder.input(node.inputs[0]).order();
  std::erase_if(order, [&](int axis) { return axis >= range.begin && axis < range.end; });
  for (int axis = range.begin; axis < range.end; ++axis) order.push_back(axis);
  const Operand input = builder.input(node.inputs[0], order);
  const Operand output = builder.output(node.outputs[0], order);
  const auto overlaps = [&](const std::string& name) {
    return !name.empty() && builder.lies_in(name, input.address.buffer);
  };
  if (std::ranges::none_of(std::span(node.inputs).subspan(1), overlaps)) {
    builder.allow_in_place(output, input);
  }

  const int64_t length =
      element_count(std::span(input.shape).subspan(range.begin, range.end - range.begin));
  builder.emit(
      [=, rows = input.size() / length, x = input.address, y = output.address](const Frame& frame) {
        frame.threads.for_ranges(
            rows, ceil_div(kGrain / 2, length), [&](int64_t begin, int64_t end, int) {
              kernel(frame, {frame.at(x) + begin * length, length},
                     {frame.at(y) + begin * length, length, end - begin, length});
            });
      });
}

/// Rows that run across the channels' order, as over the time of a signal, are not worth two
/// transpositions.
bool has_long_strided_rows(const Layout& input, int axis) {
  constexpr int64_t kLong = 64;
  const int innermost = input.order().back();
  return innermost < axis && input.shape[innermost] > 1 &&
         element_count(std::span(input.shape).subspan(axis)) >= kLong;
}

}  // namespace

bool lower_softmax(const Node& node, const Target& target) {
  plan_rows(node, softmax_axes(node, target.builder.fact(node.inputs[0]).rank()), target.builder,
            [softmax = target.kernels.softmax, logarithm = node.is("LogSoftmax")](
                const Frame&, kernels::Source x, kernels::Block y) { softmax(logarithm, x, y); });
  target.builder.name_kernel("softmax");
  return true;
}

bool lower_layer_norm(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::optional<RowNorm> norm = row_norm_of(node, builder);
  if (!norm) return false;
  if (norm->centers && (!norm->has_terms_by_row ||
                        has_long_strided_rows(builder.input(node.inputs[0]), norm->axis))) {
    plan_strided_layer_norm(node, norm->axis, norm->scale, norm->bias, target);
    return true;
  }
  if (!norm->has_terms_by_row) return false;

  const Shape shape = target.shape(node.inputs[0]);
  const int64_t length = element_count(std::span(shape).subspan(norm->axis));
  const Address scale = norm->scale.empty()
                            ? builder.embed(Tensor::of({length}, std::vector<float>(length, 1)))
                            : target.row_major_input(norm->scale).address;
  const Address shift = norm->bias.empty() ? Address{} : target.row_major_input(norm->bias).address;
  plan_rows(node, {norm->axis, static_cast<int>(shape.size())}, builder,
            [=, normalize = target.kernels.normalize, centers = norm->centers,
             epsilon = norm->epsilon](const Frame& frame, kernels::Source x, kernels::Block y) {
              normalize({centers, epsilon, frame.at(scale), frame.at(shift)}, x, y);
            });
  builder.name_kernel("normalize");
  return true;
}

}  // namespace pellucid::cpu
