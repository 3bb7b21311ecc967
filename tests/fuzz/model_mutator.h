#pragma once

#include <cstdint>

#include "graph/model.h"

namespace pellucid {

/// Makes a few changes that leave `model` well-formed as a file, so that they reach the shape
/// rules, passes and kernels. Changed bytes seldom get past the reader. Nodes, attributes and
/// constants of the models seen before serve as material.
void mutate(Model& model, uint32_t seed);

}  // namespace pellucid
