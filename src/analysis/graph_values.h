#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/fault.h"
#include "graph/graph.h"
#include "pellucid/session.h"

namespace pellucid {

using Values = std::unordered_map<std::string, Tensor>;

/// Every value of the graph, outside its subgraphs and fused nodes, by the reference evaluator.
Values evaluate_all(Graph graph, const Feeds& feeds);

/// The outputs that `node` names, by the reference evaluator. `inputs` holds all that it reads.
std::vector<Tensor> evaluate_alone(const Node& node, const Feeds& inputs);

/// The earliest value of `graph` from which differences between `actual` and `expected` lead all
/// the way to an output. Others do not count: a rewrite may keep a name for something else, and
/// make up for that further on. The fault's cause is left at rounding.
std::optional<Fault> first_difference(const Graph& graph, const Values& actual,
                                      const Values& expected, Tolerance tolerance);

/// `node` or one within it whose results differ from run to run. Null if there is none.
const Node* find_random(const Node& node);

}  // namespace pellucid
