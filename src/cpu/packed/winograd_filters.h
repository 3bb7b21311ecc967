#pragma once

// The forms of 3 x 3 filters that Winograd's method reads.

#include "cpu/lowering.h"

namespace pellucid::cpu {

inline int64_t matrices_of(const kernels::Winograd& winograd) {
  return int64_t{winograd.filter_side} * winograd.filter_side;
}

/// For each position in a transformed filter, a packed matrix of input by output channels.
struct WinogradFilters {
  const kernels::Winograd* winograd = nullptr;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const WinogradFilters&) const = default;
};

/// kernels::WinogradGuard's weights of the channels. Empty for filters that need the direct method
/// whatever the input.
struct WinogradChannelWeights {
  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const WinogradChannelWeights&) const = default;
};

}  // namespace pellucid::cpu
