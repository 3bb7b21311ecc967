#pragma once

// Winograd's method errs in proportion to the largest value in a tile, and the direct method in
// proportion to an output's own terms. Filters and tiles that would show that get the direct
// method.

#include <span>
#include <vector>

#include "cpu/conv/convolution.h"

namespace pellucid::cpu {

/// The direct method for single tiles. It reads the filters as the model has them, and packs the
/// windows instead, so it takes no further form of the weights.
class DirectTiles {
 public:
  DirectTiles(const Convolution& convolution, const kernels::Winograd& winograd,
              const Target& target);

  /// Writes the sums of each tile that is marked as direct in the place of its products.
  void run(const Frame& frame, const kernels::WinogradInput& input,
           const kernels::WinogradTiles& tiles, int thread_id) const;

 private:
  /// An output pixel: where its window starts, and where its sums go.
  struct Pixel {
    int64_t image = 0;
    int64_t top = 0;
    int64_t left = 0;
    float* sums = nullptr;
  };

  void convolve(const Frame& frame, const kernels::WinogradInput& input,
                std::span<const Pixel> pixels, float* scratch) const;

  const kernels::Kernels& kernels_;
  const kernels::Winograd& winograd_;
  int64_t output_channels_;
  std::vector<int64_t> depth_offsets_;
  Address filters_;
  int64_t scratch_size_;
  Address scratch_;
};

}  // namespace pellucid::cpu
