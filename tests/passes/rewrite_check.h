#pragma once

#include <string>
#include <vector>

#include "passes/optimizer.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {

class Builder : public GraphBuilder {
 public:
  using GraphBuilder::GraphBuilder;

  std::string number(float value, const Shape& shape = {}) {
    return constant(floats(shape, {value}));
  }
  std::string ints(const std::vector<int64_t>& values) { return constant(integers(values)); }
  std::string weights(const Shape& shape, float least = -1) {
    return constant(random_.tensor(shape, least));
  }
  /// An If on a new input.
  std::string choose(const Graph& then_branch, const Graph& else_branch);

 private:
  Random random_{1};
};

/// The operators in order, with bodies and branches: "FusedConv(Conv Relu) If{Neg}{Abs}".
std::string outline(const Graph& graph);

/// Optimizes `graph`, and expects the outline, a consistent graph, nothing for a second go to do,
/// and unchanged results: on random inputs, with NaN among them, and with free dimensions empty.
Graph expect_rewrite(const Graph& graph, const std::string& expected,
                     OptimizationLevel level = OptimizationLevel::kExtended);

/// The same, and then again with each obstacle put in the way of each value in turn: it is an
/// output (twice), has another reader, is captured by a subgraph or, if constant, is overridden.
Graph expect_robust_rewrite(const Graph& graph, const std::string& expected);

}  // namespace pellucid::test
