// DepthToSpace and SpaceToDepth, as one strided copy.

#include "ops/tensor/block_moving.h"

#include "cpu/lowering.h"

namespace pellucid::cpu {

bool lower_block_moving(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Operand input = builder.input(node.inputs[0]);
  const Operand output = builder.output(node.outputs[0], input.order());
  // Both reshapings only split axes, which any strides can express.
  const auto [split, permutation] = block_transposition(node, input.shape);
  const Layout from = input.reshaped(split).value().permuted(permutation);
  builder.emit_copy(input.viewed(from), output.viewed(output.reshaped(from.shape).value()));
  builder.name_kernel("copy");
  return true;
}

}  // namespace pellucid::cpu
