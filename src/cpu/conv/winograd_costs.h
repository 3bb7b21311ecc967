#pragma once

// What Winograd's method takes in time and in room, in squares as along one axis.

#include <algorithm>

#include "cpu/conv/convolution.h"

namespace pellucid::cpu {

/// The guard judges each group alone. In few channels a pixel is often zero or small in all of
/// them, which it takes for contrast: a trained ResNeXt's groups of 16 then lose more than they
/// gain.
inline bool has_channels_to_guard(const Convolution& convolution) {
  return convolution.group_inputs() >= (convolution.groups == 1 ? 16 : 24);
}

/// Cycles for `rows` rows in all to be multiplied, each by one of `matrices` matrices of input by
/// output channels: in 16 bits, if there is a `slicing` that gains.
double gemm_cycles(const Convolution& convolution, int64_t matrices, int64_t rows,
                   const std::optional<Slicing>& slicing, const Target& target);
double direct_cycles(const Convolution& convolution, const Target& target);

/// At fast precision the methods' results differ too much for a batch to have a say.
inline int64_t images_to_choose_by(const Convolution& convolution) {
  return convolution.is_fast ? 1 : convolution.input[0];
}

/// WinogradChannelWeights, or nothing for filters that need the direct method.
std::optional<Tensor> guard_weights(const Convolution& convolution, const Target& target);

/// How threads share the blocks of tiles.
struct BlockSharing {
  /// `fitting` blocks would each fit one core's cache.
  BlockSharing(int64_t fitting, int64_t groups, int threads)
      // With few blocks each, threads would finish far apart.
      : together(fitting * groups < int64_t{3} * threads),
        // Many threads have many caches, and would spend small blocks on waiting for each other.
        blocks(together ? ceil_div(fitting, std::max(threads / 2, 1)) : fitting) {}

  /// Whether all threads work on each block together, instead of on blocks of their own.
  bool together;
  int64_t blocks;
};

/// Room for the transforms of a block of tiles.
struct Transforms {
  Transforms(int64_t tiles, int64_t channels, int64_t positions)
      : tile_stride(round_up(channels, kLine)),
        // An odd number of cache lines, so that a tile's positions fall into different sets.
        position_stride((tiles * tile_stride / kLine | 1) * kLine),
        size(positions * position_stride) {}

  static constexpr int64_t kLine = 16;
  int64_t tile_stride;
  int64_t position_stride;
  int64_t size;
};

}  // namespace pellucid::cpu
