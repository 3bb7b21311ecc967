// Operators that rescale each row by its own statistics.

#include <algorithm>
#include <array>

#include "cpu/standardization.h"
#include "ops/arguments.h"
#include "ops/fused.h"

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
  const Shape shape = target.shape(node.inputs[0]);
  const int rank = static_cast<int>(shape.size());
  const int axis = normalize_axis(node.attributes.integer("axis", -1), rank);
  const Shape row(shape.begin() + axis, shape.end());
  const auto name_of = [&](std::string_view role, size_t position) -> std::string_view {
    if (node.is_fused()) return input_in_role(node, role);
    return node.has_input(position) ? node.inputs[position] : std::string_view();
  };
  const std::array names{name_of("scale", 1), name_of("bias", 2)};
  const auto is_one_row = [&](std::string_view name) {
    if (name.empty()) return true;
    const Shape own = target.shape(name);
    return target.holds_floats(name) && element_count(own) == element_count(row) &&
           std::equal(own.rbegin(), own.rbegin() + std::min(std::ssize(own), std::ssize(row)),
                      row.rbegin());
  };
  if (!has_only_first_output(node) || target.shape(node.outputs[0]) != shape) return false;
  const bool centers = node.is("LayerNormalization") || node.is_fused(fused::kLayerNorm);
  const bool by_rows = std::ranges::all_of(names, is_one_row);
  const auto is_float = [&](std::string_view name) {
    return name.empty() || target.holds_floats(name);
  };
  if (centers && std::ranges::all_of(names, is_float) &&
      (!by_rows || has_long_strided_rows(builder.input(node.inputs[0]), axis))) {
    plan_strided_layer_norm(node, axis, names[0], names[1], target);
    return true;
  }
  if (!by_rows) return false;

  const Address scale =
      names[0].empty() ? builder.embed(Tensor::of(row, std::vector<float>(element_count(row), 1)))
                       : target.row_major_input(names[0]).address;
  const Address shift = names[1].empty() ? Address{} : target.row_major_input(names[1]).address;
  plan_rows(
      node, {axis, rank}, builder,
      [=, normalize = target.kernels.normalize, epsilon = node.attributes.real("epsilon", 1e-5F)](
          const Frame& frame, kernels::Source x, kernels::Block y) {
        normalize({centers, epsilon, frame.at(scale), frame.at(shift)}, x, y);
      });
  builder.name_kernel("normalize");
  return true;
}

}  // namespace pellucid::cpu
