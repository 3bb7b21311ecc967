#pragma once

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// A classifier whose labels are strings gives numbers, which a CategoryMapper turns into those.
int number_labels(GraphEditor& graph);

}  // namespace pellucid
