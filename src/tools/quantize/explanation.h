#pragma once

#include <vector>

#include "tools/quantize/quantize_model.h"

namespace pellucid::quantize {

/// Says for each layer what it costs under `choice`, and why it is left in float if it is. Names
/// are left empty.
std::vector<LayerResult> explain(const CostTable& table, const std::vector<Candidates>& candidates,
                                 const Choice& choice);

}  // namespace pellucid::quantize
