#pragma once

// A transposed convolution as ordinary ones. Outputs that are a stride apart, a phase, get the same
// taps of the kernel from neighbouring inputs.

#include <span>
#include <vector>

#include "ops/shapes/window.h"
#include "pellucid/tensor.h"

namespace pellucid::cpu {

struct Phase {
  struct Tap {
    /// Of the input that the phase's first output reads, along each spatial axis. May be outside.
    Shape position;
    /// In row-major order over the kernel, for each of the phase's `width` neighbours.
    std::vector<int64_t> weights;
  };

  /// The first output, and their number, along each spatial axis.
  Shape corner;
  Shape counts;
  /// So many neighbouring phases along the last axis read the same inputs, and are taken as one.
  int64_t width = 1;
  /// None where the stride leaves a gap between the kernels.
  std::vector<Tap> taps;
};

/// The phases that make up the result of a window from transposed_window_of().
std::vector<Phase> phases_of(std::span<const WindowAxis> window, bool merges_neighbours);

}  // namespace pellucid::cpu
