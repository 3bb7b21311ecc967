#pragma once

// How a control node's inputs and outputs map to those of its subgraphs. Each constructor and
// function throws kInvalidGraph unless the two fit, and so serves rules, inference and runs alike.

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

const Graph& branch_of(const Node& node, bool condition);

/// The node reads [trip count, condition, carried...] and gives [carried..., scanned...]. Its body
/// reads [counter, condition, carried...] and gives [condition, carried..., scanned...].
struct LoopForm {
  explicit LoopForm(const Node& node);

  size_t carried;
  const Graph& body;
  /// False for a counted loop, which has a trip count and no condition.
  bool heeds_condition;
  /// A scalar's, or [1] where the body declares rank 1.
  Shape counter_shape;
  Shape condition_shape;
};

/// Node and body read [states..., scanned inputs...] and give [states..., scanned outputs...].
struct ScanForm {
  struct Course {
    int64_t axis = 0;
    bool is_reversed = false;
  };

  explicit ScanForm(const Node& node);

  /// In opset 8, the lengths come first, and all of the node's values have a batch axis in front.
  bool is_batched;
  /// The position of the first state among the node's inputs.
  size_t first;
  const Graph& body;
  size_t states = 0;
  /// For the scanned values. The batch axis is not counted.
  std::vector<Course> inputs;
  std::vector<Course> outputs;
};

/// The body of a SequenceMap.
const Graph& mapped_body(const Node& node);

}  // namespace pellucid
