// Cast from float32 to uint8 and int8.

#include "cpu/lowering.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {

bool lower_byte_cast(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const ElementType type = builder.fact(node.outputs[0]).type;
  if (!kInt8Types.kSet.contains(type) || !target.holds_floats(node.inputs[0])) return false;
  const AxisOrder order = builder.input(node.inputs[0]).order();
  const Operand x = builder.input(node.inputs[0], order);
  const Operand y = builder.output(node.outputs[0], order);
  builder.emit([truncate = target.kernels.truncate_to_bytes, is_signed = type == ElementType::kInt8,
                size = x.size(), from = x.address, to = y.address](const Frame& frame) {
    frame.threads.for_ranges(size, 2 * kGrain, [&](int64_t begin, int64_t end, int) {
      truncate(is_signed, frame.at(from) + begin, end - begin, frame.at<uint8_t>(to) + begin);
    });
  });
  builder.name_kernel("cast");
  return true;
}

}  // namespace pellucid::cpu
