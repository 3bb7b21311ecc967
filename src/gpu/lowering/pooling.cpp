// MaxPool and AveragePool over one or two axes.

#include "gpu/lowering/lowering.h"

namespace pellucid::gpu {
namespace {

/// Whether every window has a tap inside the input.
bool always_meets_input(const Window& axis) {
  for (int place = 0; place < axis.output; ++place) {
    const int start = axis.tap(place, 0);
    const auto k = static_cast<int>(start >= 0 ? 0 : ceil_div(-start, axis.dilation));
    if (k >= axis.kernel || !axis.is_inside(axis.tap(place, k))) return false;
  }
  return true;
}

}  // namespace

bool lower_pool(const Node& node, const Target& target) {
  const Shape shape = target.shape(node.inputs[0]);
  const auto window = planar_window(
      window_of(node, std::span(shape).subspan(2), node.attributes.integers("kernel_shape")));
  if (!window) return false;
  const auto [y, x] = *window;
  if (!always_meets_input(y) || !always_meets_input(x)) return false;

  using enum Pooling::Kind;
  const Pooling::Kind kind = node.is("MaxPool")                           ? kMax
                             : attribute<bool>(node, "count_include_pad") ? kAverageWithPadding
                                                                          : kAverage;
  const Operand input = target.row_major_input(node.inputs[0]);
  const Operand output = target.output_of(node);
  const auto count = static_cast<uint32_t>(output.size());
  target.emit({Pooling{kind, y, x, count, Divisor(y.output), Divisor(x.output)}}, output.address,
              {input.address});
  target.builder.name_kernel("pool");
  return true;
}

}  // namespace pellucid::gpu
