#pragma once

#include <span>

#include "graph/graph.h"
#include "ops/operator.h"

namespace pellucid {

/// The newest opset of the default domain whose changes the operators follow.
inline constexpr int kNewestOpset = 27;

/// Every operator of the default domain that Pellucid runs, by name.
std::span<const Operator> all_operators();

/// Null when the node's operator, in its domain and opset, is not implemented.
const Operator* find_operator(const Node& node);

/// Throws one kUnsupported error that lists everything in `graph` and its subgraphs that cannot
/// run: operators with their counts, too new an opset, and inputs or outputs that are not tensors
/// of a runnable type.
void require_supported(const Graph& graph);

}  // namespace pellucid
