#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "runtime/link/linker.h"

namespace pellucid {

using Constants = std::unordered_map<std::string_view, Weight>;

/// Makes the plans of one graph. Several threads may plan at once.
class Planner {
 public:
  Planner(const Graph& graph, const Constants& constants, const PlanContext& context);

  /// Plans from `start` to the end of the graph, or to the first node whose output shapes depend on
  /// data. Only the types and shapes of `arguments` matter.
  std::shared_ptr<const Plan> plan(const PlanStart& start,
                                   std::span<const Tensor* const> arguments);

 private:
  Plan link(PlanStart start, std::span<const Tensor* const> arguments);
  const ConstantStates& constant_states();
  std::vector<bool> nodes_needed_for(std::span<const int> outputs) const;
  void break_before(size_t node, const PlanStart& start, Linker& linker) const;
  const Node* producer(std::string_view name) const;

  struct Span {
    const Node* producer = nullptr;
    /// One past the last node that reads it.
    size_t readers_end = 0;
  };

  const Graph& graph_;
  const Constants& constants_;
  const ProgramOptions& options_;
  std::vector<Task> tasks_;
  std::unordered_map<std::string_view, Span> spans_;
  FragmentCache fragments_;
  /// Made for the first plan, and kept, since finding a state reads all of a small constant.
  ConstantStates constant_states_;
  std::once_flag has_constant_states_;

  std::mutex mutex_;
  /// By the node at which they start.
  std::unordered_map<size_t, std::weak_ptr<const Plan>> latest_;
};

}  // namespace pellucid
