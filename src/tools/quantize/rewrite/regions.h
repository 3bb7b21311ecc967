#pragma once

// Static int8 layers form regions, within which values pass as bytes, also through nodes such as
// Add and pooling.

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/quantize/rewrite/calibration.h"
#include "tools/quantize/rewrite/form.h"
#include "tools/quantize/rewrite/network.h"

namespace pellucid::quantize {

/// The values inside regions, which are quantized for all their readers, each with the first layer
/// that it leads to. Any other input of a static layer is quantized for such layers alone, and a
/// region's last layer gives floats.
std::map<std::string, size_t> values_in_regions(const Network& network,
                                                const Calibration& calibration,
                                                const Choice& choice);

/// The same with every layer static that can be, which includes those of any other choice.
std::map<std::string, size_t> values_in_widest_regions(const Network& network,
                                                       const Calibration& calibration);

/// For each node, the layer whose result it works on through nodes that pass int8, or that it is.
std::vector<std::optional<size_t>> owning_layers(const Network& network);

/// For each layer, those whose results reach its product through nodes that pass int8.
std::vector<std::vector<size_t>> feeding_layers(const Network& network);

}  // namespace pellucid::quantize
