#pragma once

// A Concat of channels copies nothing if its inputs were written side by side. So each gets a range
// of the channels of one wide image, the whole, before anything is planned.

#include <vector>

#include "graph/graph.h"
#include "runtime/plan/plan_builder.h"
#include "runtime/plan/task.h"

namespace pellucid {

/// Sets Task::part for the nodes that make such inputs, and for the Concats. These tasks then read
/// their whole, a value of no graph, which has no form until the first of them needs one.
void assign_concat_parts(const Graph& graph, std::vector<Task>& tasks);

/// Plans a Concat as a view of its whole, after copying the inputs that are not there yet. False
/// for any other node, and where the whole does not suit the shapes or the layouts.
bool lower_in_whole(const Node& node, PlanBuilder& builder);

}  // namespace pellucid
