#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

/// A value's range of the channels of a wider image. See concat_parts.h.
struct ConcatPart {
  std::string whole;
  int64_t whole_channels = 0;
  int64_t first = 0;
  int64_t channels = 0;
  /// For a Concat's result, the channels of each input.
  std::vector<int64_t> pieces;
};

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
  /// Of its only output. The whole is then the last value that it reads.
  std::optional<ConcatPart> part;
};

/// One for each node. Without `share`, each has a class of its own.
std::vector<Task> tasks_of(const Graph& graph, bool share);

}  // namespace pellucid
