#include "tools/run/head_sizes.h"

#include <set>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "ops/nn/group_query_attention.h"
#include "ops/schema/operator_id.h"
#include "ops/shapes/inference.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

/// Inference may read an initializer's elements, and a placeholder has none. Empty for a graph that
/// cannot run, which the run will tell of.
Facts facts_without_weights(Graph graph) {
  const auto is_placeholder = [](const Initializer& each) {
    return each.value.data() == nullptr && each.value.size() > 0;
  };
  for (const Initializer& each : graph.initializers) {
    if (!is_placeholder(each)) continue;
    std::vector<Dimension> shape;
    for (const int64_t size : each.value.shape()) shape.push_back({size});
    graph.inputs.push_back({each.name, {ValueType::Kind::kTensor, each.value.type(), shape}});
  }
  std::erase_if(graph.initializers, is_placeholder);
  try {
    return infer_graph(graph).facts;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::map<std::string, int64_t> free_head_sizes(const Graph& graph) {
  std::set<std::string> free;
  for (const Declaration& input : graph.inputs) {
    const auto& shape = input.type.shape;
    if (shape && !shape->empty() && !shape->back().size) free.insert(input.name);
  }
  std::vector<std::pair<std::string, const Node*>> caches;
  for (const Node& node : graph.nodes) {
    if (OperatorId(node) != OperatorId(kMicrosoftDomain, "GroupQueryAttention")) continue;
    for (const size_t input : {group_query::kPastKey, group_query::kPastValue}) {
      if (node.has_input(input) && node.has_output(0) && free.contains(node.inputs[input])) {
        caches.emplace_back(node.inputs[input], &node);
      }
    }
  }
  std::map<std::string, int64_t> sizes;
  Facts facts = caches.empty() ? Facts() : facts_without_weights(graph);
  for (const auto& [name, node] : caches) {
    const std::optional<Dims>& result = facts[node->outputs[0]].dims;
    if (result && result->back().is_number()) {
      sizes[name] = result->back().number() / attribute<int64_t>(*node, "num_heads");
    }
  }
  return sizes;
}

}  // namespace pellucid
