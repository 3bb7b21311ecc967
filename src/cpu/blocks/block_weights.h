#pragma once

// Finds the weights of the operators that quantize by blocks, and plans their packing.

#include <optional>
#include <string_view>

#include "cpu/lowering.h"
#include "kernels/blocks/blocks.h"
#include "ops/quantized/block_quantized.h"

namespace pellucid::cpu {

/// The values that make up a matrix, and how their tensors hold it.
struct BlockWeights {
  Blocking blocking;
  std::string_view levels;
  std::string_view scales;
  /// Empty where there are none.
  std::string_view zero_points;
  /// Whether a column's numbers lie together, or a row's.
  bool by_columns = true;
  /// Whether bytes hold several numbers, as in onnxruntime's operators. The usual zero point is
  /// then the middle level, and otherwise 0.
  bool packs_bytes = true;
};

/// For a MatMulNBits, a GatherBlockQuantized, whose rows are the columns, or a DequantizeLinear,
/// whose blocks must lie along `depth_axis`. Nothing unless all are constants that suit the
/// kernels.
std::optional<BlockWeights> matmul_weights(const Node& node, const Target& target);
std::optional<BlockWeights> gathered_weights(const Node& node, const Target& target);
std::optional<BlockWeights> dequantized_weights(const Node& node, int depth_axis,
                                                const Target& target);

class PlannedBlocks {
 public:
  /// Nodes that read the same constants share their forms, under whatever shapes.
  PlannedBlocks(const BlockWeights& weights, const Target& target);

  kernels::BlockMatrix at(const Frame& frame) const {
    kernels::BlockMatrix matrix = sizes_;
    matrix.levels = frame.at<uint32_t>(levels_);
    matrix.scales.data = frame.at<void>(scales_);
    matrix.zero_points.data = frame.at<void>(zero_points_);
    return matrix;
  }

 private:
  kernels::BlockMatrix sizes_;
  Address levels_;
  Address scales_;
  Address zero_points_;
};

}  // namespace pellucid::cpu
