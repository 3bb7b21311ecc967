#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

/// The part of `graph` that computes the values `names`, with those as its outputs. The inputs and
/// their defaults all stay.
Graph select_outputs(const Graph& graph, const std::vector<std::string>& names);

}  // namespace pellucid
