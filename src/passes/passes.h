#pragma once

#include <span>
#include <string_view>

#include "passes/rewrite/graph_editor.h"
#include "pellucid/options.h"

namespace pellucid {

struct Pass {
  std::string_view name;
  /// The lowest level that runs it. The basic passes repeat until none finds more to do; then the
  /// others run once.
  OptimizationLevel level = OptimizationLevel::kBasic;
  /// Returns how many rewrites it made. It is right whichever other passes have run.
  int (*run)(GraphEditor& graph) = nullptr;
};

/// In the order in which they run.
std::span<const Pass> all_passes();

// Each is in the file of its name, but for the two of fold_channel_maps.cpp.

/// Nodes and constants that no output depends on.
int remove_unused(GraphEditor& graph);
/// Nodes whose outputs are the same in every run become initializers.
int fold_constants(GraphEditor& graph);
/// Shape arithmetic whose result is there already, or that a Reshape can do without.
int fold_shapes(GraphEditor& graph);
/// Nodes that hand on their input unchanged.
int remove_no_ops(GraphEditor& graph);
/// Nodes that repeat an earlier one.
int remove_duplicates(GraphEditor& graph);
/// A Transpose of a Transpose, or a Reshape of a Reshape, becomes one node or none.
int collapse_chains(GraphEditor& graph);
/// An Unsqueeze, Expand and Reshape that repeat attention's key heads become a Gather.
int gather_repeats(GraphEditor& graph);
/// A Pad goes into the padding of the Conv or pooling after it.
int fold_pads(GraphEditor& graph);
/// A BatchNormalization goes into the weights and bias of the node before it.
int fold_batch_norms(GraphEditor& graph);
/// So does a Mul, Div, Add or Sub with one constant for each channel.
int fold_arithmetic(GraphEditor& graph);
/// A sequence that is only taken apart again becomes the tensors that it holds.
int dissolve_sequences(GraphEditor& graph);
/// A Gather or Slice of a few rows moves before the products and norms that make them.
int select_early(GraphEditor& graph);
/// A 1 x 1 Conv moves after the average that follows it, and before a Resize that enlarges.
int shrink_convolutions(GraphEditor& graph);
/// A length that GroupQueryAttention gets as data becomes a shape, at the cost of one graph break.
int expose_lengths(GraphEditor& graph);
/// A classifier whose labels are strings gives numbers, which a CategoryMapper turns into those.
int number_labels(GraphEditor& graph);
/// Float16 and bfloat16 arithmetic becomes float32, with casts where it begins and ends.
int widen_halves(GraphEditor& graph);
/// Products of int8 in all their spellings, with the scaling around them.
int fuse_integer_products(GraphEditor& graph);
/// Activations, sums, pooling and Concat between a DequantizeLinear and a QuantizeLinear.
int fuse_integer_operators(GraphEditor& graph);
/// Conversions that are undone at once, and products of floats with narrow weights.
int fuse_quantized(GraphEditor& graph);
/// Activations that are written as several nodes.
int fuse_activations(GraphEditor& graph);
/// LayerNorm and RMSNorm that are written as several nodes.
int fuse_norms(GraphEditor& graph);
/// Rotary position embedding that is written as several nodes.
int fuse_rotations(GraphEditor& graph);
/// Two products with a Softmax between them.
int fuse_attention(GraphEditor& graph);
/// A Conv, MatMul or Gemm with the bias, residual and activation after it.
int fuse_epilogues(GraphEditor& graph);
/// An int8 product with the QuantizeLinear, the int8 residual and the table after it.
int fuse_requantization(GraphEditor& graph);
/// A depthwise Conv with its neighbours, and a 1 x 1 Conv with the scaling of its input's channels.
int fuse_convolutions(GraphEditor& graph);
/// The elementwise operators that remain, where they feed each other.
int fuse_elementwise(GraphEditor& graph);

}  // namespace pellucid
