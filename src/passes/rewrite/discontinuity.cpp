#include "passes/rewrite/discontinuity.h"

#include <algorithm>

#include "graph/subgraphs.h"
#include "ops/schema/traits.h"

namespace pellucid {
namespace {

/// Keeps the search short, and a threshold at a network's end from undoing the fusions of all the
/// residual sums before it.
constexpr size_t kMostValues = 12;

/// A subgraph's own values are not followed: any jump in it counts.
bool holds_jump(const Node& node) {
  bool found = has_trait(node, Trait::kDiscontinuous);
  for_each_subgraph(node, [&](const Graph& subgraph) {
    found = found || std::ranges::any_of(subgraph.nodes, holds_jump);
  });
  return found;
}

bool keeps_exact(const Node& node) {
  return never_rounds(node) || has_trait(node, Trait::kKeepsExact);
}

bool holds_integers(const GraphEditor& graph, const std::string& name) {
  return (kSubByteIntegers | (kIntegers + kBools)).contains(graph.fact(name).type);
}

}  // namespace

bool is_discontinuous(const GraphEditor& graph, const Node& node) {
  if (node.is("IsNaN")) {
    // After a Softmax it finds attention's hidden rows, which no rounding changes.
    const Node* source = node.has_input(0) ? graph.producer(node.inputs[0]) : nullptr;
    return source == nullptr || !source->is("Softmax");
  }
  if (!has_trait(node, Trait::kCasts)) return holds_jump(node);
  return node.has_output(0) && holds_integers(graph, node.outputs[0]);
}

const Node* discontinuous_reader(const GraphEditor& graph, const std::string& name) {
  std::vector<const std::string*> reached{&name};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Node* reader : graph.readers(*reached[i])) {
      if (is_discontinuous(graph, *reader)) return reader;
      if (!keeps_exact(*reader)) continue;
      for (const std::string& next : reader->outputs) {
        if (reached.size() < kMostValues && !next.empty() && !holds_integers(graph, next) &&
            std::ranges::count(reached, &next) == 0) {
          reached.push_back(&next);
        }
      }
    }
  }
  return nullptr;
}

bool may_change_rounding(GraphEditor& graph, const Node& node, const std::string& result) {
  const Node* reader = discontinuous_reader(graph, result);
  return reader == nullptr ||
         graph.decline(node, "another rounding could change the result of " + reader->label());
}

}  // namespace pellucid
