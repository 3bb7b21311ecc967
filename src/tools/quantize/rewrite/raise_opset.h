#pragma once

#include <string>

#include "graph/model.h"

namespace pellucid::quantize {

/// Brings a model without functions and fused nodes to opset 13, the first with a scale for each
/// channel, unless it is that new. Returns "" or else, with the model as it was, what prevents it.
std::string raise_opset(Model& model);

}  // namespace pellucid::quantize
