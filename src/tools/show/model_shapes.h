#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/model.h"
#include "tools/run/free_dimensions.h"

namespace pellucid {

/// What can be told of a model's sizes without running it.
struct ModelShapes {
  /// The outputs of the nodes of the graph and its subgraphs; names are not set.
  std::unordered_map<const Node*, std::vector<ValueInfo>> outputs;
  /// Of the main graph, with functions inlined.
  int64_t nodes = 0;
  /// Elements of initializers and Constants.
  int64_t parameters = 0;
  int64_t parameter_bytes = 0;
  /// By the direct method; a multiply-add counts as two.
  double flops = 0;
  /// Nodes that `flops` leaves out: their operator or sizes are unknown, or they run a subgraph.
  int64_t uncounted_nodes = 0;
  /// Sizes that had to be chosen to count `flops`. Each has a name.
  std::vector<DefaultedDimension> defaulted;
  /// Why the first node that rejects its inputs does so, or "".
  std::string problem;
};

/// Where inference has nothing to say, as after an unknown operator, it believes what the file
/// declares. Each of `input_shapes` is "NAME=1x3x224x224"; without any, free dimensions stay free
/// in `outputs`. The result points into `model`.
ModelShapes infer_model_shapes(const Model& model, const std::vector<std::string>& input_shapes);

}  // namespace pellucid
