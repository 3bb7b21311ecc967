#pragma once

#include <string>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Replaces `node` by a Reshape of `source` to `sizes`, which may hold a -1, if a constant can say
/// those sizes for every run, empty tensors included.
bool reshape_by_constant(GraphEditor& graph, const Node& node, const std::string& source,
                         const Dims& sizes);

}  // namespace pellucid
