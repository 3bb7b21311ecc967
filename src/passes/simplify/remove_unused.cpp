#include "passes/passes.h"

namespace pellucid {

int remove_unused(GraphEditor& graph) { return graph.remove_unused(); }

}  // namespace pellucid
