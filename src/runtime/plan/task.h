#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

/// What a fragment is made for: a node or, without one, the handing on of a result.
struct Task {
  static const Task kResultOnHost;
  static const Task kResultOnDevice;

  const Node* node = nullptr;
  /// Equal for nodes that differ only in names, as those of a model's repeated layers do.
  int node_class = 0;
  /// The values that it reads, each once, and then its outputs.
  std::vector<std::string> names;
  size_t reads = 0;
};

/// One for each node. Without `share`, each has a class of its own.
std::vector<Task> tasks_of(const Graph& graph, bool share);

}  // namespace pellucid
