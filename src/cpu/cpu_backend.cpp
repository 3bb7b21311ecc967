#include "cpu/cpu_backend.h"

#include <array>

#include "cpu/classical/classical.h"
#include "cpu/indexing/indexing.h"
#include "cpu/instruction_sets.h"
#include "cpu/lowering.h"
#include "cpu/movement/copy.h"
#include "cpu/typed/typed.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/fused.h"
#include "ops/schema/operator_id.h"
#include "profile/step_kinds.h"

namespace pellucid {
namespace {

using namespace cpu;
using kernels::Comparison;

// Conditions on the types of a node's first input and first output.

bool floats(const Node& node, const Target& target) {
  return node.has_input(0) && target.holds_floats(node.inputs[0]) && node.has_output(0) &&
         target.holds_floats(node.outputs[0]);
}

bool floats_or_int8(const Node& node, const Target& target) {
  const Fact& x = target.builder.fact(node.inputs[0]);
  return (kInt8Types.kSet.contains(x.type) && element_count(x.shape()) > 0) || floats(node, target);
}

bool floats_or_int32_to_bool(const Node& node, const Target& target) {
  return target.builder.fact(node.inputs[0]).type == ElementType::kInt32 ||
         target.holds_floats(node.inputs[0]);
}

bool bool_to_floats(const Node& node, const Target& target) {
  return target.builder.fact(node.inputs[0]).type == ElementType::kBool &&
         target.holds_floats(node.outputs[0]);
}

/// For a lowering that takes all, or whose types depend on each other.
bool any_types(const Node& /*node*/, const Target& /*target*/) { return true; }

template <Comparison kComparison, size_t kLeftInput = 0>
bool compare(const Node& node, const Target& target) {
  return lower_comparison(node, target, kComparison, kLeftInput);
}

bool cast(const Node& node, const Target& target) {
  if (bool_to_floats(node, target)) return lower_where(node, target);
  return lower_half_cast(node, target) || lower_byte_cast(node, target);
}

bool max_pool(const Node& node, const Target& target) {
  return floats(node, target) ? lower_pool(node, target) : lower_byte_max_pool(node, target);
}

struct Lowering {
  OperatorId op;
  bool (*lower)(const Node&, const Target&);
  bool (*takes)(const Node&, const Target&) = floats;
};

/// The elementwise operators of floats have their rows in cpu/elementwise/functions.cpp, and those
/// of other types in cpu/typed/typed_elementwise.cpp.
constexpr auto kLowerings = std::to_array<Lowering>({
    {"ArgMax", lower_arg_extreme, any_types},
    {"ArgMin", lower_arg_extreme, any_types},
    {"Attention", lower_attention_operator},
    {"AveragePool", lower_pool},
    {"Cast", cast, any_types},
    {"Concat", lower_concat, any_types},
    {"Conv", lower_convolution},
    {"ConvInteger", lower_quantized_gemm, any_types},
    {"ConvTranspose", lower_conv_transpose},
    {"CumSum", lower_cumulative_sum, any_types},
    {"DepthToSpace", lower_block_moving, floats_or_int8},
    {"DequantizeLinear", lower_dequantize, any_types},
    {"DynamicQuantizeLinear", lower_dynamic_quantize, any_types},
    {"Einsum", lower_einsum},
    {"Equal", compare<Comparison::kEqual>, floats_or_int32_to_bool},
    {"GRU", lower_recurrent, any_types},
    {"Gather", lower_gather, any_types},
    {"GatherElements", lower_gather_elements, any_types},
    {"GatherND", lower_gather_nd, any_types},
    {"Gemm", lower_matmul},
    {"GlobalAveragePool", lower_reduction},
    {"GlobalMaxPool", lower_reduction},
    {"Greater", compare<Comparison::kLess, 1>, floats_or_int32_to_bool},
    {"GreaterOrEqual", compare<Comparison::kLessOrEqual, 1>, floats_or_int32_to_bool},
    {"GridSample", lower_grid_sample},
    {"GroupNormalization", lower_channel_norm},
    {"InstanceNormalization", lower_channel_norm},
    {"LSTM", lower_recurrent, any_types},
    {"LayerNormalization", lower_layer_norm},
    {"Less", compare<Comparison::kLess>, floats_or_int32_to_bool},
    {"LessOrEqual", compare<Comparison::kLessOrEqual>, floats_or_int32_to_bool},
    {"LogSoftmax", lower_softmax},
    {"LpNormalization", lower_lp_normalization},
    {"MatMul", lower_matmul},
    {"MatMulInteger", lower_quantized_gemm, any_types},
    {"MaxPool", max_pool, floats_or_int8},
    {"Pad", lower_pad, floats_or_int8},
    {"QLinearConv", lower_quantized_gemm, any_types},
    {"QLinearMatMul", lower_quantized_gemm, any_types},
    {"QuantizeLinear", lower_quantize, any_types},
    {"RMSNormalization", lower_layer_norm},
    {"RNN", lower_recurrent, any_types},
    {"ReduceL1", lower_reduction},
    {"ReduceL2", lower_reduction},
    {"ReduceLogSumExp", lower_reduction},
    {"ReduceMax", lower_reduction},
    {"ReduceMean", lower_reduction},
    {"ReduceMin", lower_reduction},
    {"ReduceSum", lower_reduction},
    {"ReduceSumSquare", lower_reduction},
    {"Resize", lower_resize, floats_or_int8},
    {"RotaryEmbedding", lower_rotary_embedding},
    {"STFT", lower_stft},
    {"ScatterElements", lower_scatter_elements, any_types},
    {"ScatterND", lower_scatter_nd, any_types},
    {"Softmax", lower_softmax},
    {"SpaceToDepth", lower_block_moving, floats_or_int8},
    {"TensorScatter", lower_tensor_scatter, any_types},
    {"TopK", lower_top_k, any_types},
    {"Trilu", lower_trilu, any_types},
    {"Upsample", lower_resize, floats_or_int8},
    {"Where", lower_where, bool_to_floats},

    {{kMicrosoftDomain, "GatherBlockQuantized"}, lower_block_gather, any_types},
    {{kMicrosoftDomain, "GroupQueryAttention"}, lower_group_query_attention, any_types},
    {{kMicrosoftDomain, "MatMulBnb4"}, lower_bnb4_matmul},
    {{kMicrosoftDomain, "MatMulNBits"}, lower_block_matmul, any_types},
    {{kMicrosoftDomain, "MoE"}, lower_experts, any_types},
    {{kMicrosoftDomain, "QMoE"}, lower_experts, any_types},
    {{kMicrosoftDomain, "RotaryEmbedding"}, lower_rotary_embedding},

    {fused::id(fused::kAttention), lower_attention},
    {fused::id(fused::kConv), lower_convolution},
    {fused::id(fused::kConvChain), lower_conv_chain},
    {fused::id(fused::kConvTranspose), lower_conv_transpose},
    {fused::id(fused::kDynamicRounding), lower_dynamic_rounding, any_types},
    {fused::id(fused::kGatedConv), lower_gated_conv},
    {fused::id(fused::kIntegerChain), lower_quantized_gemm, any_types},
    {fused::id(fused::kLayerNorm), lower_layer_norm},
    {fused::id(fused::kMatMul), lower_matmul},
    {fused::id(fused::kPackedGemm), lower_block_matmul, any_types},
    {fused::id(fused::kPackedWithEpilogue), lower_block_matmul},
    {fused::id(fused::kQuantizedBinary), lower_quantized_binary, any_types},
    {fused::id(fused::kQuantizedConcat), lower_quantized_concat, any_types},
    {fused::id(fused::kQuantizedGemm), lower_quantized_gemm, any_types},
    {fused::id(fused::kQuantizedPool), lower_quantized_pool, any_types},
    {fused::id(fused::kQuantizedResidual), lower_quantized_gemm, any_types},
    {fused::id(fused::kQuantizedWithEpilogue), lower_quantized_gemm, any_types},
    {fused::id(fused::kRequantized), lower_quantized_gemm, any_types},
    {fused::id(fused::kRmsNorm), lower_layer_norm},
    {fused::id(fused::kRotation), lower_rotation},
    {fused::id(fused::kTable), lower_table, any_types},
    {fused::id(fused::kTiedGather), lower_tied_gather, any_types},

    {"ReduceProd", lower_row_products},
    {{kMlDomain, "ArrayFeatureExtractor"}, lower_feature_extractor, any_types},
    {{kMlDomain, "Binarizer"}, lower_binarizer},
    {{kMlDomain, "Imputer"}, lower_imputer},
    {{kMlDomain, "LinearClassifier"}, lower_linear_model, any_types},
    {{kMlDomain, "LinearRegressor"}, lower_linear_model, any_types},
    {{kMlDomain, "Normalizer"}, lower_normalizer},
    {{kMlDomain, "OneHotEncoder"}, lower_one_hot_encoder, any_types},
    {{kMlDomain, "SVMClassifier"}, lower_support_vectors, any_types},
    {{kMlDomain, "SVMRegressor"}, lower_support_vectors, any_types},
    {{kMlDomain, "Scaler"}, lower_scaler},
    {{kMlDomain, "TreeEnsemble"}, lower_forest, any_types},
    {{kMlDomain, "TreeEnsembleClassifier"}, lower_forest, any_types},
    {{kMlDomain, "TreeEnsembleRegressor"}, lower_forest, any_types},
});

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const kernels::Kernels& kernels) : kernels_(kernels) {}

  std::string_view provider() const override { return kCpuProvider; }

  bool lower(const Node& node, PlanBuilder& builder) const override {
    const Target target{builder, kernels_, memory_};
    const Lowering* row = find_row(kLowerings, node);
    const bool is_lowered = row == nullptr ? floats(node, target) && lower_elementwise(node, target)
                                           : row->takes(node, target) && row->lower(node, target);
    return is_lowered || lower_typed_elementwise(node, target) ||
           lower_typed_reduction(node, target);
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
