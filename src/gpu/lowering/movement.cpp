// Copies, and the operators that only move elements.

#include <algorithm>

#include "gpu/lowering/lowering.h"

namespace pellucid::gpu {
namespace {

/// The part of `whole` from `begin` to `end` along an axis.
Operand slab(const Operand& whole, int axis, int64_t begin, int64_t end) {
  Layout part = whole;
  part.shape[axis] = end - begin;
  return whole.viewed(std::move(part), begin * whole.strides[axis]);
}

}  // namespace

Action make_copy(Device& device, const Operand& from, const Operand& to) {
  if (from.size() == 0) return [](const Frame&) {};
  const AxisOrder order = to.order();
  if (const auto walk = walk_of(std::array<Layout, 2>{from, to}, order)) {
    const Copy copy{walk->grid, bits_of(from.type) / 8, walk->steps[0], walk->steps[1]};
    return action_of(device.prepare({copy}), to.address, {from.address});
  }
  // A view may be of any rank and size, and there is no other back end to turn to.
  const int axis = *std::ranges::find_if(order, [&](int each) { return to.shape[each] > 1; });
  const auto part = [&](int64_t begin, int64_t end) {
    return make_copy(device, slab(from, axis, begin, end), slab(to, axis, begin, end));
  };
  const int64_t size = to.shape[axis];
  return [first = part(0, size / 2), second = part(size / 2, size)](const Frame& frame) {
    first(frame);
    second(frame);
  };
}

bool lower_concat(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  std::vector<Operand> parts;
  for (const std::string& name : node.inputs) {
    if (target.holds(name)) parts.push_back(builder.input(name));
  }
  const Operand output = target.output_of(node);
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), output.rank());
  int64_t begin = 0;
  for (const Operand& part : parts) {
    builder.emit_copy(part, slab(output, axis, begin, begin + part.shape[axis]));
    begin += part.shape[axis];
  }
  builder.name_kernel("copy");
  return true;
}

bool lower_gather(const Node& node, const Target& target) {
  if (!target.holds(node.inputs[0])) return false;
  const Operand table = target.row_major_input(node.inputs[0]);
  const Operand indices = target.row_major_input(node.inputs[1]);
  const Operand output = target.output_of(node);
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), table.rank());
  const Gather gather{.count = static_cast<uint32_t>(output.size()),
                      .inner = Divisor(element_count(std::span(table.shape).subspan(axis + 1))),
                      .indices = Divisor(indices.size()),
                      .size = table.shape[axis],
                      .width = bits_of(table.type) / 8,
                      .has_long_indices = indices.type == ElementType::kInt64,
                      .source = &node};
  target.emit({gather}, output.address, {table.address, indices.address});
  target.builder.name_kernel("gather");
  return true;
}

}  // namespace pellucid::gpu
