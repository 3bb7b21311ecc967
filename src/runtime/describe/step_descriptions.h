#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/control/control.h"
#include "profile/run_record.h"
#include "runtime/describe/outline.h"
#include "runtime/plan/plan_description.h"

namespace pellucid {

struct StepValues {
  std::vector<std::string_view> inputs;
  /// Each with the form that the step writes, which is null for a value known while planning.
  std::vector<std::pair<std::string_view, const Operand*>> outputs;
};

/// What each of the plan's steps reads and writes.
std::vector<StepValues> values_by_step(const Outline& plan);

/// What a profile says of each of the plan's steps. A subgraph's arguments are left out of its
/// memory, since the graph around it holds them.
StepTable describe_steps(const Outline& plan, bool in_subgraph);

/// The same for a node that ran between two plans.
StepInfo describe_awaited(const Node& node, std::span<const Tensor* const> inputs,
                          std::span<const Tensor> outputs, std::string_view provider);

/// The steps with the names and layouts of their values.
std::vector<DescribedStep> describe_placed_steps(const Outline& plan);

/// Of the step of a node between two plans.
inline StepKind awaited_kind(const Node& node) {
  return runs_subgraphs(node) ? StepKind::kSubgraph : StepKind::kReference;
}

}  // namespace pellucid
