#include "cpu/elementwise/half_casts.h"

#include "cpu/packed/formats.h"

namespace pellucid::cpu {

void emit_half_cast(const Operand& from, const Operand& to, const Target& target) {
  const bool widens = to.type == ElementType::kFloat32;
  const Operand& halves = widens ? from : to;
  target.builder.emit([&kernels = target.kernels, widens, type = halves.type, size = from.size(),
                       narrow = halves.address,
                       wide = (widens ? to : from).address](const Frame& frame) {
    frame.threads.for_ranges(size, 2 * kGrain, [&](int64_t begin, int64_t end, int) {
      uint16_t* bits = frame.at<uint16_t>(narrow) + begin;
      float* floats = frame.at(wide) + begin;
      if (widens) {
        kernels.widen(storage_of(type), bits, end - begin, floats);
      } else {
        kernels.narrow(storage_of(type), floats, end - begin, bits);
      }
    });
  });
}

Operand float_input(std::string_view name, const Target& target) {
  Operand given = target.row_major_input(name);
  if (given.type == ElementType::kFloat32) return given;
  Operand wide = target.builder.scratch(given.shape);
  emit_half_cast(given, wide, target);
  return wide;
}

bool lower_half_cast(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const ElementType from = builder.fact(node.inputs[0]).type;
  const ElementType to = builder.fact(node.outputs[0]).type;
  const bool widens = kHalfTypes.kSet.contains(from) && to == ElementType::kFloat32;
  if (!widens && !(from == ElementType::kFloat32 && kHalfTypes.kSet.contains(to))) return false;
  if (const Weight& weight = builder.weight(node.inputs[0]); weight && widens) {
    builder.define(node.outputs[0], packed(weight, Widened{}, target));
    builder.name_kernel(StepKind::kPlanned);
    return true;
  }
  const AxisOrder order = builder.input(node.inputs[0]).order();
  const Operand x = builder.input(node.inputs[0], order);
  emit_half_cast(x, builder.output(node.outputs[0], order), target);
  builder.name_kernel("cast");
  return true;
}

}  // namespace pellucid::cpu
