#pragma once

#include "graph/model.h"

namespace pellucid {

/// Throws, without inlining anything, if the model's functions would make more nodes than the
/// limits allow. A call counts as a node too. Recursion and nesting are left to the inliner.
void require_inlinable_size(const Model& model);

}  // namespace pellucid
