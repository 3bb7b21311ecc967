#include "cpu/packed/depthwise_filters.h"

#include <algorithm>

namespace pellucid::cpu {

Tensor DepthwiseFilters::pack(const Tensor& filters, const Target& target) const {
  const int64_t lanes = target.kernels.lanes;
  const int64_t channels = filters.shape()[0];
  const int64_t taps = filters.size() / channels;
  const int64_t vectors = ceil_div(channels, lanes);
  Tensor form = target.memory.allocate({vectors + 1, taps, lanes});
  for (int64_t v = 0; v <= vectors; ++v) {
    const int64_t c = v < vectors ? v * lanes : std::max<int64_t>(0, channels - lanes);
    target.kernels.pack_panel(&filters.values<float>()[c * taps], 1, taps, taps,
                              std::min(lanes, channels - c),
                              &form.values<float>()[v * lanes * taps]);
  }
  return form;
}

Tensor TapMajorFilters::pack(const Tensor& plain, const Target& target) const {
  const int64_t channels = plain.shape()[0];
  const int64_t taps = plain.size() / channels;
  Tensor form = target.memory.allocate({taps, channels});
  target.kernels.transpose({plain.values<float>().data(), taps},
                           {form.values<float>().data(), channels, taps, channels});
  return form;
}

}  // namespace pellucid::cpu
