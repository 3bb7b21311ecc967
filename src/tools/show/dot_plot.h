#pragma once

#include <string>

#include "graph/model.h"
#include "tools/show/model_shapes.h"

namespace pellucid {

/// The model in Graphviz's language. Weights are listed in the nodes that read them, and subgraphs
/// and functions are clusters. `shapes`, of this very model, label the edges.
std::string dot_plot(const Model& model, const ModelShapes* shapes = nullptr);

}  // namespace pellucid
