// Operators that run subgraphs. The runtime runs them, and infer_graph() finds their outputs.

#include <array>

#include "core/fail.h"
#include "graph/graph.h"
#include "ops/families.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

void check_if(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_one_element(inputs[0], "the condition");
  for (const std::string_view name : {"then_branch", "else_branch"}) {
    const Graph& branch = *node.attributes.required<Subgraph>(name);
    if (!branch.inputs.empty()) fail(ErrorKind::kInvalidGraph, "{} must have no inputs", name);
    if (branch.outputs.size() != outputs.size()) {
      fail(ErrorKind::kInvalidGraph, "{} has {} outputs, but the node has {}", name,
           branch.outputs.size(), outputs.size());
    }
  }
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "If", .outputs = {1, Arity::kAny}, .types = kBools, .infer = check_if},
});

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace pellucid
