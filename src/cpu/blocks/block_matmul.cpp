// MatMulNBits, and a MatMul or Gemm whose weights are dequantized by blocks.

#include "cpu/blocks/block_gemm.h"
#include "cpu/elementwise/half_casts.h"
#include "cpu/matmul/packing.h"

namespace pellucid::cpu {

bool lower_block_matmul(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const auto [gemm, decoder, transposes] = packed_gemm_in(node);
  if (decoder != nullptr && !decoder->is("DequantizeLinear")) return lower_matmul(node, target);
  if (decoder != nullptr && !target.holds_floats(gemm.inputs[0])) return false;
  const int depth_axis = gemm.is("Gemm") && attribute<bool>(gemm, "transB") ? 1 : 0;
  const std::optional<BlockWeights> weights =
      decoder == nullptr ? matmul_weights(gemm, target)
                         : dequantized_weights(*decoder, depth_axis, target);
  if (!weights) return false;

  const Shape shape = target.shape(gemm.outputs[0]);
  const int rank = static_cast<int>(shape.size());
  EpilogueTerms own;
  if (const size_t bias = decoder == nullptr ? size_t{matmul_nbits::kBias} : 2;
      gemm.has_input(bias)) {
    own.add(gemm.inputs[bias], shape, rank - 1, target);
  }
  const auto terms = match_epilogue(node, own, rank - 1, target);
  if (!terms) return false;

  // A node that has not been widened has no epilogue but its bias.
  const Operand a = float_input(gemm.inputs[0], target);
  const Operand output = builder.output(node.outputs[0], row_major(rank));
  const bool is_half = output.type != ElementType::kFloat32;
  const Operand c = is_half ? builder.scratch(shape) : output;
  BlockProduct product{.rows = output.size() / weights->blocking.columns,
                       .blocking = weights->blocking,
                       .a = a.address,
                       .b = PlannedBlocks(*weights, target),
                       .c = c.address};
  if (!is_half) {
    product.epilogue = plan_epilogue(*terms, output, {gemm.inputs[0]}, target);
  } else if (!terms->bias.empty()) {
    product.epilogue.bias = float_input(terms->bias, target).address;
  }
  const bool rounds = decoder == nullptr && matmul_nbits::rounds_activations(gemm);
  (rounds ? emit_rounded_product : emit_float_product)(product, target);
  if (is_half) emit_half_cast(c, output, target);
  builder.name_kernel(rounds ? "gemm_blocks_int8" : "gemm_blocks");
  if (rounds) builder.set_arithmetic(Arithmetic::kInt8);
  return true;
}

}  // namespace pellucid::cpu
