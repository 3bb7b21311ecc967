#pragma once

#include <cstdint>
#include <span>

#include "formats/onnxruntime/block_size.h"
#include "graph/node.h"

namespace pellucid::dialects {

/// The filter of an NCHWc Conv. It declares [O, I, H, W], padded with zeros, and is stored as
/// [O/B][I][H][W][o] or, where its inputs are in blocks too, as [O/B][I/B][H][W][i][o].
class BlockedFilter {
 public:
  /// Checks the filter, and notes what it tells of the block size. It must outlive this.
  BlockedFilter(const Node& conv, const Tensor& filter, bool reads_blocks, BlockSize& block_size);

  int64_t outputs() const { return shape_[0]; }
  /// Of one group.
  int64_t inputs() const { return shape_[1]; }
  int64_t groups() const { return groups_; }
  bool is_depthwise() const { return groups_ > 1 && inputs() == 1; }

  /// The number of inputs without those at the end of the last block whose weights are all zero.
  int64_t inputs_in_use() const;
  /// The standard filter of the first `outputs` and `inputs`.
  Tensor plain(int64_t outputs, int64_t inputs) const;

 private:
  int64_t taps() const { return shape_[2] * shape_[3]; }
  /// Of the first tap. The others follow at a distance of tap_stride().
  int64_t offset(int64_t output, int64_t input) const;
  int64_t tap_stride() const { return input_block_ * block_; }
  bool is_in_use(int64_t input) const;

  Shape shape_;
  std::span<const float> weights_;
  int64_t groups_;
  int64_t block_;
  /// `block_` or 1.
  int64_t input_block_ = 1;
};

}  // namespace pellucid::dialects
