#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/plan_cache.h"
#include "runtime/planner.h"
#include "runtime/workspace.h"

namespace pellucid {

/// Runs one graph or subgraph: finds or makes its plans, and runs the nodes between them.
class Executor {
 public:
  /// `graph`, `backend` and `options` must outlive it. A subgraph reads `captures` from around it:
  /// those in `outer` are constants, and the others follow its inputs as arguments.
  Executor(const Graph& graph, const Backend& backend, const ProgramOptions& options,
           std::vector<std::string> captures = {}, const Constants& outer = {});

  /// See Program::run(). `depth` counts the graphs around this one.
  std::vector<Tensor> run(std::span<const Tensor* const> arguments, std::span<const int> outputs,
                          RunRecord* record, int depth = 0);

 private:
  /// The tensors in reach of a node that runs between two plans.
  using Scope = std::unordered_map<std::string_view, const Tensor*>;

  /// `previous` is the plan that paused, or null at the top of the graph.
  std::shared_ptr<const CachedPlan> plan_for(const CachedPlan* previous,
                                             std::span<const Tensor* const> arguments,
                                             std::span<const int> outputs, PlanCache::Key& key);
  PlanStart first_start(std::span<const Tensor* const> arguments,
                        std::span<const int> outputs) const;
  void run_steps(const CachedPlan& cached, const Frame& frame, RunRecord* record, int depth) const;
  std::vector<Tensor> run_awaited(const PlanStart& resume, std::span<const Tensor> carried,
                                  RunRecord* record, int depth);
  std::vector<Tensor> run_node(const Node& node, Scope& scope, RunRecord* record, int depth);
  std::vector<Tensor> run_if(const Node& node, const Scope& scope, RunRecord* record, int depth);
  std::vector<const Tensor*> look_up(std::span<const std::string> names, const Scope& scope) const;

  const Graph& graph_;
  const Backend& backend_;
  const ProgramOptions& options_;
  std::vector<std::string> captures_;
  std::vector<std::string> argument_names_;
  Constants constants_;
  /// Initializers that a run may override.
  Constants defaults_;
  std::unordered_map<const Graph*, std::unique_ptr<Executor>> subgraphs_;

  std::mutex planning_;
  WeightCache weights_;
  Planner planner_;
  PlanCache plans_;
  WorkspacePool workspaces_;
};

}  // namespace pellucid
