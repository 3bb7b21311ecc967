#pragma once

#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "runtime/weights/weight.h"

namespace pellucid {

/// The weights of a graph and its subgraphs. Each large tensor is taken out of the graph, which
/// keeps Weight::placeholder() instead, so that the handle alone decides how long the elements
/// live. Tensors that share their elements become one weight.
class GraphWeights {
 public:
  GraphWeights() = default;

  /// Has a weight for each initializer.
  static GraphWeights take_from(Graph& graph);
  /// Takes only what `graph` shares with `others`, from initializers and attributes. None of
  /// `others` may have been packed yet.
  static GraphWeights take_shared_from(Graph& graph, const GraphWeights& others);

  /// For an initializer of the very graph that take_from() was given.
  const Weight& of(const Initializer& initializer) const {
    return by_initializer_.at(&initializer);
  }

  /// A copy of the graph that they were taken from, with all elements in it again.
  Graph put_into(Graph graph) const;

 private:
  /// For each tensor of the graph, in order: its weight, if it was taken out.
  std::vector<Weight> taken_;
  std::unordered_map<const Initializer*, Weight> by_initializer_;
};

}  // namespace pellucid
