#pragma once

#include "graph/model.h"

namespace pellucid {

/// The model's graph with every call of a model-local function, at any depth and in subgraphs too,
/// replaced by the function's nodes. Their names start with the call's, except in kFusedDomain.
/// Throws kInvalidGraph for a recursive function.
Graph inline_functions(const Model& model);

}  // namespace pellucid
