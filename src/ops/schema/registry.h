#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"
#include "ops/schema/operator.h"
#include "ops/schema/operator_id.h"

namespace pellucid {

/// The newest opset of the default domain whose changes the operators follow.
inline constexpr int kNewestOpset = 29;
/// The same for ai.onnx.ml.
inline constexpr int kNewestMlOpset = 5;

/// The operators of one source file.
struct Family {
  /// Its row in the manual's table, which several may share.
  std::string_view heading;
  std::span<const Operator> (*operators)() = nullptr;
};

/// In the manual's order.
std::span<const Family> all_families();

/// Every operator that Pellucid runs, by name.
std::span<const Operator> all_operators();

/// Whatever the opset. Null for an operator that is not implemented.
const Operator* find_definition(OperatorId id);

/// Null when the node's operator, in its domain and opset, is not implemented.
const Operator* find_operator(const Node& node);

/// Throws one kUnsupported error that lists everything in `graph` and its subgraphs that cannot
/// run: operators with their counts, attributes that their operators do not have, too new an opset,
/// and inputs or outputs that the engine cannot hold.
void require_supported(const Graph& graph);

}  // namespace pellucid
