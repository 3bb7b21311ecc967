#pragma once

// If, Loop, Scan and SequenceMap: what each does, whoever runs its subgraphs.

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ops/schema/operator.h"

namespace pellucid {

bool runs_subgraphs(const Node& node);

/// Runs the subgraphs of one node.
class SubgraphRunner {
 public:
  SubgraphRunner() = default;
  SubgraphRunner(const SubgraphRunner&) = delete;
  SubgraphRunner& operator=(const SubgraphRunner&) = delete;
  virtual ~SubgraphRunner() = default;

  /// `inputs` are the graph's first; any others take their initializers. The results may share
  /// memory with anything that does not change.
  virtual std::vector<Tensor> run(const Graph& graph, std::span<const Tensor> inputs) = 0;
  /// One of captured_names().
  virtual Tensor captured(const std::string& name) const = 0;
};

/// Checks and runs a node for which runs_subgraphs() holds. Errors name the node.
std::vector<Tensor> run_control(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner);

}  // namespace pellucid
