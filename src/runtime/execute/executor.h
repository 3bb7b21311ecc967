#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/execute/observer.h"
#include "runtime/execute/plan_cache.h"
#include "runtime/execute/workspace.h"
#include "runtime/link/planner.h"
#include "runtime/plan/kernel_cache.h"
#include "runtime/plan/plan_description.h"

namespace pellucid {

/// Who follows a run: at most one of the two.
struct Watch {
  RunRecord* record = nullptr;
  const StepObserver* observer = nullptr;
  /// Counts the graphs around the one that runs.
  int depth = 0;
};

/// Runs one graph or subgraph: finds or makes its plans, and runs the nodes between them.
class Executor {
 public:
  /// All that it takes by reference, but `outer`, must outlive it. A subgraph reads `captures` from
  /// around it: those in `outer` are constants, and the others follow its inputs as arguments.
  Executor(const Graph& graph, const Backend& backend, const ProgramOptions& options,
           const GraphWeights& weights, std::vector<std::string> captures = {},
           const Constants& outer = {});

  /// See Program::run().
  std::vector<Tensor> run(std::span<const Tensor* const> arguments, std::span<const int> outputs,
                          Watch watch, const Placement& placement, Targets targets);
  /// See Program::describe().
  PlanDescription describe(std::span<const Tensor* const> arguments, std::span<const int> outputs);
  /// Those of the subgraphs too, since a branch may never be taken again.
  void age_arenas();
  void release_arenas(Arenas arenas);

 private:
  class Subgraphs;

  /// How a graph is entered.
  struct Entry {
    /// For a subgraph.
    const GraphBreak::Entrance* entrance = nullptr;
    /// Of the plan around it.
    int64_t plan_id = 0;
    /// For the main graph.
    const Placement* placement = nullptr;
    Targets targets;
  };

  /// Without an entrance, the results share memory with nothing.
  std::vector<Tensor> run_plans(std::span<const Tensor* const> arguments,
                                std::span<const int> outputs, Entry entry, Workspace& workspace,
                                Watch watch);
  /// `previous` is the plan before the graph break, or null at the top of the graph.
  std::shared_ptr<const CachedPlan> plan_for(const CachedPlan* previous, Entry entry,
                                             std::span<const Tensor* const> arguments,
                                             std::span<const int> outputs, PlanCache::Key& key,
                                             RunRecord* record);
  PlanStart first_start(Entry entry, std::span<const Tensor* const> arguments,
                        std::span<const int> outputs) const;
  GraphBreak graph_break_of(const Plan& plan) const;
  /// For a value that is none of the plan's results.
  const Weight& known_in(const Plan& plan, std::string_view name) const;
  GraphBreak::Source source_of(std::string_view name, const Plan& plan) const;
  void run_steps(const std::shared_ptr<const CachedPlan>& cached,
                 std::span<const Tensor* const> arguments, Targets targets, Workspace& workspace,
                 Watch watch) const;
  /// Runs the node after the plan, and adds its outputs to the plan's `results`.
  void run_awaited(const CachedPlan& cached, std::vector<Tensor>& results, Workspace& workspace,
                   Watch watch);
  std::vector<Tensor> run_kernels(const Node& node, Inputs<Tensor> inputs);

  const Graph& graph_;
  const Backend& backend_;
  const ProgramOptions& options_;
  std::vector<std::string> captures_;
  std::vector<std::string> argument_names_;
  std::vector<int> all_outputs_;
  Constants constants_;
  /// Initializers that a run may override.
  Constants defaults_;
  std::unordered_map<const Graph*, std::unique_ptr<Executor>> subgraphs_;

  /// A device's libraries try their algorithms while planning, one thread at a time.
  std::mutex device_planning_;
  KernelCache kernels_;
  Planner planner_;
  PlanCache plans_;
  std::shared_ptr<WorkspacePool> workspaces_ =
      options_.workspaces ? options_.workspaces : std::make_shared<WorkspacePool>();
};

}  // namespace pellucid
