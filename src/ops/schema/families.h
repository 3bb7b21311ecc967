#pragma once

// The families that the registry gathers. Each is defined in the file of its name.

#include <span>

#include "ops/schema/operator.h"

namespace pellucid {

// Arithmetic.
std::span<const Operator> unary_operators();
std::span<const Operator> activation_operators();
std::span<const Operator> binary_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> matmul_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> normalization_operators();

// Making and moving data.
std::span<const Operator> generator_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> reshaping_operators();
std::span<const Operator> rearranging_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> padding_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> control_operators();

// Mathematics.
std::span<const Operator> bitwise_operators();
std::span<const Operator> cumulative_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> linear_algebra_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> channel_normalization_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> scatter_operators();
std::span<const Operator> block_moving_operators();

// Images and signals.
std::span<const Operator> conv_transpose_operators();
std::span<const Operator> patch_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> detection_operators();
std::span<const Operator> signal_operators();

// Networks.
std::span<const Operator> recurrent_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> group_query_attention_operators();
std::span<const Operator> rotary_embedding_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> mixture_of_experts_operators();

// Quantization.
std::span<const Operator> quantization_operators();
std::span<const Operator> matmul_bnb4_operators();
std::span<const Operator> quantized_gemm_operators();
std::span<const Operator> block_quantized_operators();
std::span<const Operator> packing_operators();

// Random numbers.
std::span<const Operator> random_operators();

// Containers.
std::span<const Operator> sequence_operators();
std::span<const Operator> optional_operators();

// Text.
std::span<const Operator> string_operators();
std::span<const Operator> text_operators();

// Classical machine learning.
std::span<const Operator> ml_linear_operators();
std::span<const Operator> ml_tree_operators();
std::span<const Operator> ml_feature_operators();
std::span<const Operator> ml_map_operators();

}  // namespace pellucid
