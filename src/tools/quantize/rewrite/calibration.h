#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/quantized/quantization.h"

namespace pellucid::quantize {

/// One scale and one uint8 zero point for a whole value.
using Scaling = DynamicScaling;

/// Of each channel of a product's input.
struct ChannelStatistics {
  std::vector<double> mean;
  std::vector<double> variance;
  /// Both take in 0.
  std::vector<float> least;
  std::vector<float> most;
};

/// Moves the outlying channels of a value into the weights that multiply it, so that they do not
/// coarsen the one scale that all channels share.
struct Smoothing {
  /// Each channel is divided by its factor, and its weights are multiplied by it.
  std::vector<float> factors;
  /// Of the divided value.
  Scaling scaling;
};

/// What the samples tell of a network's values. Empty without samples.
struct Calibration {
  std::map<std::string, Scaling> scalings;
  /// By layer.
  std::map<size_t, ChannelStatistics> channels;
  /// By value, for the forms with one scale. No region passes such a value as bytes.
  std::map<std::string, Smoothing> smoothings;

  /// Of what a static product reads for its input.
  const Scaling& input_scaling(const std::string& value) const {
    const auto smoothing = smoothings.find(value);
    return smoothing == smoothings.end() ? scalings.at(value) : smoothing->second.scaling;
  }
};

}  // namespace pellucid::quantize
