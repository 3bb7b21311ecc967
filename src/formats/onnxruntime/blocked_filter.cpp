#include "formats/onnxruntime/blocked_filter.h"

#include "core/fail.h"
#include "core/tensor/shape.h"

namespace pellucid::dialects {

BlockedFilter::BlockedFilter(const Node& conv, const Tensor& filter, bool reads_blocks,
                             BlockSize& block_size)
    : shape_(filter.shape()),
      groups_(conv.attributes.integer("group", 1)),
      block_(block_size.assumed()) {
  if (filter.type() != ElementType::kFloat32 || filter.rank() != 4 || filter.size() == 0) {
    fail(ErrorKind::kInvalidGraph, "the filter must be float32, of rank 4 and not empty");
  }
  if (groups_ < 1 || outputs() % groups_ != 0 || (groups_ > 1 && !reads_blocks) ||
      (is_depthwise() && groups_ != outputs())) {
    fail(ErrorKind::kInvalidGraph, "'group' {} does not suit a blocked filter of shape {}", groups_,
         to_string(shape_));
  }
  weights_ = filter.values<float>();
  if (reads_blocks && !is_depthwise()) input_block_ = block_;

  const auto fits = [&](int64_t block) {
    if (is_depthwise()) return outputs() % block == 0;
    // An input stays plain only if it has fewer channels than a block.
    return outputs() / groups_ % block == 0 &&
           (reads_blocks ? inputs() % block == 0 : inputs() < block);
  };
  block_size.note(fits(8), fits(16),
                  fmt::format("a filter of shape {} on a {} input", to_string(shape_),
                              reads_blocks ? "blocked" : "plain"));
}

int64_t BlockedFilter::offset(int64_t output, int64_t input) const {
  const int64_t tile = output / block_ * (inputs() / input_block_) + input / input_block_;
  return tile * taps() * tap_stride() + input % input_block_ * block_ + output % block_;
}

bool BlockedFilter::is_in_use(int64_t input) const {
  for (int64_t output = 0; output < outputs(); ++output) {
    for (int64_t tap = 0; tap < taps(); ++tap) {
      if (weights_[offset(output, input) + tap * tap_stride()] != 0) return true;
    }
  }
  return false;
}

int64_t BlockedFilter::inputs_in_use() const {
  int64_t count = inputs();
  while (count > inputs() - input_block_ + 1 && !is_in_use(count - 1)) --count;
  return count;
}

Tensor BlockedFilter::plain(int64_t outputs, int64_t inputs) const {
  Tensor result(ElementType::kFloat32, {outputs, inputs, shape_[2], shape_[3]});
  float* target = result.values<float>().data();
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t input = 0; input < inputs; ++input) {
      const int64_t first = offset(output, input);
      for (int64_t tap = 0; tap < taps(); ++tap) *target++ = weights_[first + tap * tap_stride()];
    }
  }
  return result;
}

}  // namespace pellucid::dialects
