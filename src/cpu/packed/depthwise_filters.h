#pragma once

// The filters of convolutions that have one for each channel.

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Floats as kernels::DepthwiseRow describes them.
struct DepthwiseFilters {
  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const DepthwiseFilters&) const = default;
};

/// For a transposed convolution: a row of all channels for each tap.
struct TapMajorFilters {
  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const TapMajorFilters&) const = default;
};

}  // namespace pellucid::cpu
