#pragma once

#include <optional>
#include <span>

#include "tools/quantize/rewrite/calibration.h"
#include "tools/quantize/rewrite/network.h"

namespace pellucid::quantize {

/// For a value and the matrix products that read it. None unless it takes enough off their rounding
/// errors to be worth a pass over the value.
std::optional<Smoothing> best_smoothing(const ChannelStatistics& channels,
                                        std::span<const Product* const> products);

}  // namespace pellucid::quantize
