#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "runtime/weights/weight.h"

namespace pellucid {

class Executor;

/// Where the node between two plans finds what it reads, so that a run looks up no name.
struct GraphBreak {
  /// One of the plan's results, a known value, or nothing.
  struct Source {
    int result = -1;
    Tensor known;

    const Tensor* in(std::span<const Tensor> results) const {
      if (result >= 0) return &results[result];
      return known.type() == ElementType::kUndefined ? nullptr : &known;
    }
  };

  struct Entrance {
    const Graph* graph = nullptr;
    Executor* executor = nullptr;
    /// For its arguments after its inputs. Nothing for those in `known`.
    std::vector<Source> captures;
    /// What it captures of the values that planning worked out. Its own plans build on them.
    std::vector<std::pair<std::string_view, Weight>> known;
  };

  const Node* node = nullptr;
  bool runs_subgraphs = false;
  /// Whether the node's tensors of numbers are allocated for it alone.
  bool allocates_outputs = false;
  std::vector<Source> inputs;
  std::vector<Entrance> subgraphs;
};

}  // namespace pellucid
