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

/// The weights of kernels::ByteDepthwise, as [strips, steps, rows, lanes, taps]. A filter
/// whose weights less their zero point are too large for int8 is a sum of several, whose steps
/// follow each other.
struct ByteDepthwiseFilters {
  /// None, one, or one for each channel.
  Parameter zero_points;
  /// The filter's own, or 1.
  int64_t height = 1;

  /// The weights less their zero points, in their plain order.
  std::vector<int16_t> centered(const Tensor& plain) const;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const ByteDepthwiseFilters&) const = default;
};

}  // namespace pellucid::cpu
