#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "graph/graph.h"

namespace pellucid {

using DimensionSizes = std::map<std::string, int64_t>;

/// Gives sizes to the dimensions of the graph's inputs that have these names or denotations. The
/// case of a denotation does not matter. Throws kInvalidArgument for a negative size, and where a
/// dimension would have two.
void fix_dimensions(Graph& graph, const DimensionSizes& by_name,
                    const DimensionSizes& by_denotation);

}  // namespace pellucid
