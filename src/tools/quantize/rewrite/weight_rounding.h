#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tools/quantize/rewrite/calibration.h"
#include "tools/quantize/rewrite/form.h"
#include "tools/quantize/rewrite/network.h"

namespace pellucid::quantize {

/// The weights that share a scale in the forms that have blocks.
inline constexpr int64_t kBlockSize = 32;

/// The level that stands for 0 among 8-bit weights. They are unsigned because onnxruntime's sums
/// of uint8 times int8 saturate on x86 without VNNI. Weights of 7 bits are too small for that.
inline constexpr uint8_t kWeightZeroPoint = 128;

struct RoundedWeights {
  /// As the form's operator reads them: in the shape of a Conv's filters, as [depth, channels], or
  /// packed in blocks.
  Tensor levels;
  /// One for each channel, or for each of its blocks.
  Tensor scales;
};

/// What is known of a product's input. Any of it may be left out.
struct RoundingHints {
  /// With them, later weights make up for the shift that earlier ones' errors give the result's
  /// mean.
  const ChannelStatistics* channels = nullptr;
  /// Smoothing::factors.
  std::span<const float> factors;
  /// For each channel of the result.
  std::vector<float> least_scales;
};

/// Rounds a product's weights for a form that is not float.
RoundedWeights round_weights(const Product& product, Form form, const RoundingHints& hints);

}  // namespace pellucid::quantize
