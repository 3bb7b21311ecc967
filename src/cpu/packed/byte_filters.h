#pragma once

#include <vector>

#include "cpu/lowering.h"
#include "cpu/packed/parameter.h"

namespace pellucid::cpu {

/// How the int8 depthwise kernel lays channels into its lanes. kernels::ByteDepthwise has the
/// terms.
struct DepthwiseLanes {
  DepthwiseLanes(int64_t channels, const kernels::Kernels& kernels);

  int64_t strips = 0;
  int64_t period = 0;
  /// For each lane of each strip.
  std::vector<int32_t> channel_of;
};

/// The weights of kernels::ByteDepthwise, as [strips, layers, rows, steps, bytes of a step].
struct ByteDepthwiseFilters {
  /// None, one, or one for each channel.
  Parameter zero_points;

  /// The weights less their zero points, in their plain order.
  std::vector<int16_t> centered(const Tensor& plain) const;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const ByteDepthwiseFilters&) const = default;
};

}  // namespace pellucid::cpu
