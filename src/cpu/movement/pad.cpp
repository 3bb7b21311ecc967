// Pad, as strided copies in the input's layout.

#include <algorithm>

#include "cpu/movement/copy.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

/// `count` slices of `whole` along `axis`, `step` apart from `first`.
Operand slices_of(const Operand& whole, int axis, int64_t first, int64_t count, int64_t step = 1) {
  Layout part = whole;
  part.shape[axis] = count;
  part.strides[axis] *= step;
  return whole.viewed(std::move(part), first * whole.strides[axis]);
}

/// Copies `source` to `corner` of `padded`. Then extends that along one axis after the other, from
/// what is there already.
void emit_repeating(std::string_view mode, const Operand& source, const Shape& corner,
                    const Operand& padded, PlanBuilder& builder) {
  Operand filled = padded;
  for (int axis = 0; axis < padded.rank(); ++axis) {
    filled = slices_of(filled, axis, corner[axis], source.shape[axis]);
  }
  builder.emit_copy(source, filled);

  const AxisOrder order = padded.order();
  for (size_t i = order.size(); i-- > 0;) {
    const int axis = order[i];
    const int64_t size = source.shape[axis];
    const int64_t before = corner[axis];
    const int64_t after = padded.shape[axis] - size - before;
    // Positions count from the source's first slice.
    const auto copy = [&](int64_t from, int64_t step, int64_t to, int64_t count) {
      if (count == 0) return;
      builder.emit_copy(slices_of(filled, axis, from, count, step),
                        slices_of(filled, axis, to, count));
    };
    if (mode == "edge") {
      copy(0, 0, -before, before);
      copy(size - 1, 0, size, after);
    } else if (mode == "reflect") {
      copy(before, -1, -before, before);
      copy(size - 2, -1, size, after);
    } else {
      copy(size - before, 1, -before, before);
      copy(0, 1, size, after);
    }
    filled = slices_of(filled, axis, -before, padded.shape[axis]);
  }
}

}  // namespace

bool lower_pad(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto amounts = pad_amounts(node, builder.input_facts(node));
  if (!amounts) return false;
  const std::string mode = attribute<std::string>(node, "mode");
  Operand source = builder.input(node.inputs[0]);
  const AxisOrder order = source.order();
  Shape corner(source.rank());
  for (int axis = 0; axis < source.rank(); ++axis) {
    const int64_t before = (*amounts)[axis];
    const int64_t after = (*amounts)[axis + source.rank()];
    const int64_t cropped = std::max<int64_t>(-before, 0);
    const int64_t kept = source.shape[axis] - cropped + std::min<int64_t>(after, 0);
    // Padding that repeats the source more than once is not one copy.
    const int64_t longest = std::max(before, after);
    if (kept <= 0 || (mode == "reflect" && longest >= kept) || (mode == "wrap" && longest > kept)) {
      return false;
    }
    source = slices_of(source, axis, cropped, kept);
    corner[axis] = before + cropped;
  }

  const Operand padded = builder.output(node.outputs[0], order);
  if (mode == "constant") {
    const Address filler =
        node.has_input(2) ? builder.input(node.inputs[2]).address
                          : builder.embed(Tensor::of<float>({}, {attribute<float>(node, "value")}));
    emit_padding(target, source, filler, corner, padded);
  } else {
    emit_repeating(mode, source, corner, padded, builder);
  }
  builder.name_kernel("copy");
  return true;
}

}  // namespace pellucid::cpu
