#pragma once

// Winograd's method errs in proportion to the largest value in a tile, and the direct method in
// proportion to an output's own terms. Filters and tiles that would show that get the direct
// method.

#include <array>
#include <vector>

#include "cpu/conv/convolution.h"

namespace pellucid::cpu {

/// The direct method for the outputs of single tiles. It reads the filters as the model has them,
/// and packs the windows instead, so it takes no further form of the weights.
class DirectTiles {
 public:
  /// An output pixel, and where its sums go. A sequence is an image of one row.
  struct Pixel {
    int64_t image = 0;
    int64_t y = 0;
    int64_t x = 0;
    float* sums = nullptr;
  };

  /// One thread's pixels of one group, which are computed a panel at a time.
  class Queue {
   public:
    /// `images` have their channels innermost.
    Queue(const DirectTiles& direct, const Frame& frame, const float* images, int64_t group,
          int thread_id);

    void add(const Pixel& pixel);
    void flush();

   private:
    const DirectTiles& direct_;
    const float* images_;
    const float* filters_;
    float* scratch_;
    std::array<Pixel, kernels::kMostPanelColumns> pixels_;
    int64_t count_ = 0;
  };

  /// The input's pixels are `pixel_stride` apart.
  DirectTiles(const Convolution& convolution, int64_t pixel_stride, const Target& target);

 private:
  const kernels::Kernels& kernels_;
  WindowAxis y_;
  WindowAxis x_;
  int64_t pixel_stride_;
  /// The channels of one group.
  int64_t inputs_;
  int64_t outputs_;
  std::vector<int64_t> depth_offsets_;
  Address filters_;
  int64_t scratch_size_;
  Address scratch_;
};

}  // namespace pellucid::cpu
