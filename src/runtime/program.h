#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/threads/thread_pool.h"
#include "graph/graph.h"
#include "profile/run_record.h"
#include "runtime/link/placement.h"

namespace pellucid {

class Accelerator;
class Backend;
class Cache;
class GraphWeights;
class WorkspacePool;
struct ObservedStep;
struct PlanDescription;

/// For each result of a run, the caller's memory on the host that it is meant for, or null. Empty
/// where there is none at all.
using Targets = std::span<const Tensor* const>;

enum class Arenas { kOnHost, kAll };

struct ProgramOptions {
  Threads threads{};
  /// Lets values stay in the layout that their kernel prefers, and the back end use algorithms
  /// other than the direct one. Without it, each node is exactly one step.
  bool tune = true;
  /// May be null.
  std::shared_ptr<const Accelerator> accelerator;
  /// For nodes without a note of their own.
  Precision precision = Precision::kFull;
  /// Lets programs without an accelerator share their working memory. May be null.
  std::shared_ptr<WorkspacePool> workspaces;
  /// Keeps the packed forms of the weights that it holds. May be null.
  std::shared_ptr<const Cache> cache;
};

/// A graph made runnable. It plans once for each set of input shapes and requested outputs, and
/// keeps the recent plans. Several threads may run it at once.
class Program {
 public:
  Program(Graph graph, std::shared_ptr<const Backend> backend, ProgramOptions options);
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  /// From the first call on, every weight stays in memory beside its packed forms.
  const Graph& graph() const;
  /// The same with placeholders for the large initializers, which weights() holds.
  const Graph& structure() const;
  const GraphWeights& weights() const;

  /// `inputs` has an entry for each of the graph's inputs: a tensor of the declared type, or null
  /// to take its initializer. `outputs` are positions among the graph's outputs. The results share
  /// memory with nothing, but for those written straight into their targets; the caller copies the
  /// others. `record`, if given, receives the run's spans.
  std::vector<Tensor> run(std::span<const Tensor* const> inputs, std::span<const int> outputs,
                          RunRecord* record = nullptr, const Placement& placement = {},
                          Targets targets = {}) const;

  /// The same run, on the same plans, which calls `observer` after each step
  /// (runtime/execute/observer.h).
  std::vector<Tensor> run_observed(std::span<const Tensor* const> inputs,
                                   std::span<const int> outputs,
                                   const std::function<void(const ObservedStep&)>& observer) const;

  /// After each run of a session. Gives back the working memory that recent runs have not needed.
  void age_arenas() const;
  /// Gives the working memory that no run is using back to the system.
  void release_arenas(Arenas arenas) const;

  /// The plan that such a run starts with (runtime/plan/plan_description.h). No kernel runs, and
  /// only the types and shapes of `inputs` matter.
  PlanDescription describe(std::span<const Tensor* const> inputs,
                           std::span<const int> outputs) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace pellucid
