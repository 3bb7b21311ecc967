#include "cpu/matmul/packing.h"

#include "cpu/packed/formats.h"
#include "ops/schema/fused.h"

namespace pellucid::cpu {

Operand packing_source(std::string_view name, const Target& target) {
  const Weight& weight = target.builder.weight(name);
  if (!weight) return target.builder.input(name);
  return {Layout::dense(weight.shape(), row_major(target.builder.fact(name).rank())),
          weight.type()};
}

Address plan_packing(std::string_view name, const Operand& operand, Matrices matrices,
                     const Target& target) {
  PlanBuilder& builder = target.builder;
  FloatPanels panels{std::move(matrices)};
  if (const Weight& weight = builder.weight(name)) return embed_packed(weight, panels, target);
  const Address to = builder.scratch(panels.packed_shape(target.kernels)).address;
  builder.emit([&kernels = target.kernels, panels = std::move(panels), from = operand.address,
                to](const Frame& frame) {
    panels.pack_into(kernels, frame.at(from), frame.at(to), frame.threads);
  });
  return to;
}

PackedGemm packed_gemm_in(const Node& node) {
  if (node.is_fused(fused::kPackedGemm)) {
    return {node.body.back(), &node.body.front(), node.body.end()[-2].is("Transpose")};
  }
  return node.is_fused() ? packed_gemm_in(node.body.front()) : PackedGemm{node};
}

}  // namespace pellucid::cpu
