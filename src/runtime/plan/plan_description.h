#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "graph/node.h"
#include "profile/run_record.h"
#include "runtime/plan/layout.h"

namespace pellucid {

struct DescribedValue {
  std::string name;
  ElementType type = ElementType::kUndefined;
  Shape shape;
  /// Where the step puts its elements. None for a value that is known while planning.
  std::optional<Layout> layout;
};

struct DescribedStep {
  /// As a profile shows it: kernel, source nodes, FLOPs.
  StepInfo info;
  /// The node that it runs or, for a copy, serves, if any. It belongs to the program.
  const Node* node = nullptr;
  std::vector<std::string> inputs;
  std::vector<DescribedValue> outputs;
};

/// What a run would do, as far as the shapes of its inputs decide that.
struct PlanDescription {
  std::vector<DescribedStep> steps;
  size_t arena_bytes = 0;
  size_t device_arena_bytes = 0;
  /// The node at which the graph breaks, because its output shapes depend on data. Null when
  /// the steps cover the whole graph.
  const Node* breaks_at = nullptr;
};

}  // namespace pellucid
