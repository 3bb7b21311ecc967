#pragma once

#include <span>

#include "ops/schema/operator.h"

namespace pellucid {

/// The operators on codes and weights that are packed into bytes.
std::span<const Operator> packing_operators();

}  // namespace pellucid
