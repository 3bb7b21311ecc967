#pragma once

#include <span>

#include "ops/schema/operator.h"

namespace pellucid {

/// The operators of ai.onnx.ml between maps and tensors.
std::span<const Operator> ml_map_operators();

}  // namespace pellucid
