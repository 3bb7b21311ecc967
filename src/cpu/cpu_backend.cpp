#include "cpu/cpu_backend.h"

#include <algorithm>
#include <array>

#include "cpu/elementwise/masks.h"
#include "cpu/instruction_sets.h"
#include "cpu/lowering.h"
#include "cpu/matmul/einsum.h"
#include "cpu/movement/block_moving.h"
#include "cpu/movement/copy.h"
#include "cpu/quantized/quantization.h"
#include "cpu/reduce/reduction.h"
#include "cpu/reduce/standardization.h"
#include "ops/nn/recurrent.h"
#include "ops/schema/fused.h"
#include "profile/step_kinds.h"

namespace pellucid {
namespace {

using namespace cpu;

struct Lowering {
  std::string_view op_type;
  bool (*lower)(const Node&, const Target&);
};

/// Operators of float32 tensors. Any other is tried as an elementwise one.
constexpr auto kLowerings = std::to_array<Lowering>({
    {fused::kAttention, lower_attention},  // Also the operator of that name.
    {"AveragePool", lower_pool},
    {"Conv", lower_convolution},
    {fused::kConv, lower_convolution},
    {fused::kConvChain, lower_conv_chain},
    {"ConvTranspose", lower_conv_transpose},
    {fused::kConvTranspose, lower_conv_transpose},
    {"DepthToSpace", lower_block_moving},
    {"Einsum", lower_einsum},
    {fused::kGatedConv, lower_gated_conv},
    {fused::kMatMul, lower_matmul},
    {"Gemm", lower_matmul},
    {"GlobalAveragePool", lower_reduction},
    {"GlobalMaxPool", lower_reduction},
    {"GroupNormalization", lower_channel_norm},
    {"InstanceNormalization", lower_channel_norm},
    {fused::kLayerNorm, lower_layer_norm},
    {"LayerNormalization", lower_layer_norm},
    {"LogSoftmax", lower_softmax},
    {"LpNormalization", lower_lp_normalization},
    {"MatMul", lower_matmul},
    {"MaxPool", lower_pool},
    {"Pad", lower_pad},
    {"RMSNormalization", lower_layer_norm},
    {"ReduceL1", lower_reduction},
    {"ReduceL2", lower_reduction},
    {"ReduceMax", lower_reduction},
    {"ReduceMean", lower_reduction},
    {"ReduceMin", lower_reduction},
    {"ReduceSum", lower_reduction},
    {"ReduceSumSquare", lower_reduction},
    {"Resize", lower_resize},
    {fused::kRmsNorm, lower_layer_norm},
    {"RotaryEmbedding", lower_rotary_embedding},
    {"STFT", lower_stft},
    {"Softmax", lower_softmax},
    {"SpaceToDepth", lower_block_moving},
    {"Upsample", lower_resize},
});

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const kernels::Kernels& kernels) : kernels_(kernels) {}

  std::string_view provider() const override { return kCpuProvider; }

  bool lower(const Node& node, PlanBuilder& builder) const override {
    const Target target{builder, kernels_, memory_};
    if (const auto lower = quantized_lowering(node)) return lower(node, target);
    if (node.is("Concat")) return lower_concat(node, target);
    if (node.is("MaxPool") && kInt8Types.kSet.contains(builder.fact(node.inputs[0]).type)) {
      return lower_pool(node, target);
    }
    if (is_recurrent(node)) return lower_recurrent(node, target);
    if (lower_mask(node, target)) return true;
    if (!node.has_input(0) || !target.holds_floats(node.inputs[0]) || !node.has_output(0) ||
        !target.holds_floats(node.outputs[0])) {
      return false;
    }
    const auto* found = std::ranges::find(kLowerings, node.op_type, &Lowering::op_type);
    return (found != kLowerings.end() ? found->lower : lower_elementwise)(node, target);
  }

  Action copy(const Operand& from, const Operand& to) const override {
    return make_copy(kernels_, from, to);
  }

 private:
  const kernels::Kernels& kernels_;
  mutable WeightMemory memory_;
};

}  // namespace

std::string_view cpu_instruction_set() { return instruction_set_in_use().name; }

std::shared_ptr<const Backend> make_cpu_backend() {
  return make_cpu_backend(*instruction_set_in_use().kernels);
}

std::shared_ptr<const Backend> make_cpu_backend(const kernels::Kernels& kernels) {
  return std::make_shared<CpuBackend>(kernels);
}

}  // namespace pellucid
