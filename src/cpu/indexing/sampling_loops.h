#pragma once

// The inner loops of GridSample, for float32.

#include <array>
#include <cstdint>

#include "kernels/kernels.h"

namespace pellucid::cpu {

/// How one image of two or three spatial axes is sampled. It has fewer than 2^31 elements.
struct ImageSampling {
  enum class Padding { kZeros, kBorder, kReflection };

  /// Along each axis: 1 for the nearest element, 2 for linear and 4 for cubic interpolation.
  int taps = 1;
  Padding padding = Padding::kZeros;
  bool aligns_corners = false;
  int rank = 2;
  std::array<int64_t, 3> sizes{};
  int64_t channels = 1;
  /// In the image and in the result alike. Otherwise each channel is a plane.
  bool has_channels_last = false;
  /// In one channel of the result.
  int64_t points = 0;
};

/// Computes all channels of the points from `begin` to `end`.
void sample_image(const kernels::Kernels& kernels, const ImageSampling& how, const float* image,
                  const float* grid, int64_t begin, int64_t end, float* result);

}  // namespace pellucid::cpu
