#pragma once

// The arithmetic of Resize: where each output position lies in the input, and what it reads there.

#include <cstdint>
#include <span>
#include <vector>

#include "ops/nn/stencil.h"
#include "pellucid/tensor.h"

namespace pellucid {

struct Sampling {
  enum class Filter { kNearest, kLinear, kCubic };
  enum class Mapping {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixelForNearest,
    kCrop,
  };
  /// kByDirection rounds down when enlarging and up when shrinking.
  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp, kByDirection };

  Filter filter = Filter::kNearest;
  Mapping mapping = Mapping::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  double cubic_coefficient = 0;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation_value = 0;
};

/// The factor by which an axis grows. Kept as a ratio, since dividing by a rounded quotient would
/// move positions that lie exactly between two elements.
struct Scale {
  double numerator = 1;
  double denominator = 1;

  double value() const { return numerator / denominator; }
};

struct SampledAxis {
  Scale scale;
  /// For Mapping::kCrop: the region, as fractions of the axis.
  double crop_start = 0;
  double crop_end = 1;
};

/// `value` rounded as float32 arithmetic would, where that keeps fractions. A model's scales are
/// float32, and 10 x 0.7f is meant to be 7, not just below it.
double in_float_precision(double value);

bool changes_nothing(const SampledAxis& axis, int64_t input, int64_t output);

/// What the outputs along an axis read.
struct AxisTaps {
  /// Weights that add up to 1. None where the output is extrapolated.
  std::span<const Tap> of(int64_t output) const {
    return std::span(taps).subspan(starts[output], starts[output + 1] - starts[output]);
  }

  std::vector<Tap> taps;
  std::vector<size_t> starts = {0};
};
AxisTaps axis_taps(const Sampling& sampling, const SampledAxis& axis, int64_t input,
                   int64_t output);

/// Fills `target`, which is not empty, from `source`. `axes` has an entry for each of their axes.
void resample(const Tensor& source, const Sampling& sampling, std::span<const SampledAxis> axes,
              Tensor& target);

}  // namespace pellucid
