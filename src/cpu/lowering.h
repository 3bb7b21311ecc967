#pragma once

// Turns nodes into calls of the kernels. Each function follows Backend::lower(): it returns false,
// having planned nothing, for a node that it has no kernel for.

#include <string_view>

#include "core/system/system.h"
#include "cpu/weight_memory.h"
#include "kernels/kernels.h"
#include "runtime/plan/lowering.h"

namespace pellucid::cpu {

/// The plan being made, and the kernels that it will run on.
struct Target {
  PlanBuilder& builder;
  const kernels::Kernels& kernels;
  WeightMemory& memory;

  Shape shape(std::string_view name) const { return builder.fact(name).shape(); }
  Operand row_major_input(std::string_view name) const {
    return builder.input(name, row_major(builder.fact(name).rank()));
  }
  int threads() const { return builder.options().threads.count(); }
  /// Whether the node may multiply in 16 bits.
  bool is_fast(const Node& node) const {
    return kernels.fast != nullptr &&
           node.origin.precision.value_or(builder.options().precision) == Precision::kFast;
  }
  /// Whether the kernels can take this value: float32, and not empty.
  bool holds_floats(std::string_view name) const {
    const Fact& fact = builder.fact(name);
    return fact.type == ElementType::kFloat32 && !product(fact.dims.value()).same_as(0);
  }
};

/// Less work than this, in elements streamed, is not worth handing to another thread.
inline constexpr int64_t kGrain = 16384;

inline int64_t l2_cache_floats() {
  return static_cast<int64_t>(system::l2_cache_bytes() / sizeof(float));
}

/// Null for an address that is nowhere.
inline float* floats_at(const Frame& frame, Address address, int64_t skipped) {
  float* data = frame.at(address);
  return data == nullptr ? nullptr : data + skipped;
}

/// An element of a dense tensor of int32 or int64.
inline int64_t index_at(const Frame& frame, const Operand& indices, int64_t i) {
  return indices.type == ElementType::kInt32 ? frame.at<int32_t>(indices.address)[i]
                                             : frame.at<int64_t>(indices.address)[i];
}

// The table in cpu_backend.cpp says which operators each lowers, and for which types.

bool lower_attention(const Node& node, const Target& target);
bool lower_attention_operator(const Node& node, const Target& target);
bool lower_block_gather(const Node& node, const Target& target);
bool lower_block_matmul(const Node& node, const Target& target);
bool lower_block_moving(const Node& node, const Target& target);
bool lower_bnb4_matmul(const Node& node, const Target& target);
bool lower_byte_cast(const Node& node, const Target& target);
bool lower_byte_max_pool(const Node& node, const Target& target);
bool lower_channel_norm(const Node& node, const Target& target);
bool lower_comparison(const Node& node, const Target& target, kernels::Comparison comparison,
                      size_t left_input);
bool lower_concat(const Node& node, const Target& target);
bool lower_conv_chain(const Node& node, const Target& target);
bool lower_conv_transpose(const Node& node, const Target& target);
bool lower_convolution(const Node& node, const Target& target);
bool lower_dequantize(const Node& node, const Target& target);
bool lower_dynamic_quantize(const Node& node, const Target& target);
bool lower_dynamic_rounding(const Node& node, const Target& target);
bool lower_einsum(const Node& node, const Target& target);
bool lower_elementwise(const Node& node, const Target& target);
bool lower_experts(const Node& node, const Target& target);
bool lower_gated_conv(const Node& node, const Target& target);
bool lower_group_query_attention(const Node& node, const Target& target);
bool lower_half_cast(const Node& node, const Target& target);
bool lower_layer_norm(const Node& node, const Target& target);
bool lower_lp_normalization(const Node& node, const Target& target);
bool lower_matmul(const Node& node, const Target& target);
bool lower_pad(const Node& node, const Target& target);
bool lower_pool(const Node& node, const Target& target);
bool lower_quantize(const Node& node, const Target& target);
bool lower_quantized_binary(const Node& node, const Target& target);
bool lower_quantized_concat(const Node& node, const Target& target);
bool lower_quantized_gemm(const Node& node, const Target& target);
bool lower_quantized_pool(const Node& node, const Target& target);
bool lower_recurrent(const Node& node, const Target& target);
bool lower_reduction(const Node& node, const Target& target);
bool lower_resize(const Node& node, const Target& target);
bool lower_rotary_embedding(const Node& node, const Target& target);
bool lower_rotation(const Node& node, const Target& target);
bool lower_softmax(const Node& node, const Target& target);
bool lower_stft(const Node& node, const Target& target);
bool lower_table(const Node& node, const Target& target);
bool lower_tensor_scatter(const Node& node, const Target& target);
bool lower_tied_gather(const Node& node, const Target& target);
bool lower_where(const Node& node, const Target& target);

}  // namespace pellucid::cpu
