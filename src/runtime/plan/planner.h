#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "graph/graph.h"
#include "runtime/plan/plan_builder.h"

namespace pellucid {

/// Makes the plans of one graph.
class Planner {
 public:
  Planner(const Graph& graph, const PlanContext& context);

  /// The start of a run that computes the graph's outputs at these positions.
  PlanStart start(std::span<const int> outputs) const;

  /// Plans from `start` to the end of the graph, or to the first node whose output shapes depend on
  /// data. Only the types and shapes of `arguments` matter.
  Plan plan(const PlanStart& start, std::span<const Tensor* const> arguments) const;

 private:
  PlanStart break_before(size_t node, const PlanStart& start, PlanBuilder& builder) const;
  const Node* producer(std::string_view name) const;

  struct Span {
    const Node* producer = nullptr;
    /// One past the last node that reads it.
    size_t readers_end = 0;
  };

  const Graph& graph_;
  PlanContext context_;
  std::unordered_map<std::string, Span> spans_;
};

}  // namespace pellucid
