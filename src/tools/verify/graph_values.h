#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "pellucid/session.h"
#include "tools/verify/fault.h"

namespace pellucid {

using Values = std::unordered_map<std::string, Tensor>;

/// Every value of the graph, outside its subgraphs and fused nodes, by the reference evaluator.
Values evaluate_all(Graph graph, const Feeds& feeds);

/// A graph of `node` alone. `inputs` holds all that it reads.
Graph graph_of(const Node& node, const Feeds& inputs);

/// A standard operator of a recent opset, with one output.
Node plain_node(std::string op_type, size_t input_count);

/// Runs the reference kernel of a node that is not fused. An undefined input is left out.
std::vector<Tensor> evaluate_with(const Node& node, const std::vector<Tensor>& inputs);

/// Runs `action`, and ends it quietly if an operator refuses the values that it is given.
void unless_refused(const std::function<void()>& action);

/// The earliest value of `graph` from which differences between `actual` and `expected` lead all
/// the way to an output. Others do not count: a rewrite may keep a name for something else, and
/// make up for that further on. The fault's cause is left at rounding.
std::optional<Fault> first_difference(const Graph& graph, const Values& actual,
                                      const Values& expected, Tolerance tolerance);

/// `node` or one within it whose results differ from run to run. Null if there is none.
const Node* find_random(const Node& node);

}  // namespace pellucid
