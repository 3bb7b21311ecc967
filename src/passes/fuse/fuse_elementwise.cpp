#include <algorithm>

#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "ops/schema/traits.h"
#include "passes/passes.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// Keeps the search short, and the values that are alive at once in the first-level cache.
constexpr size_t kMostNodes = 16;

bool is_elementwise(const GraphEditor& graph, const Node& node) {
  if (!graph.is_checked(node) || node.outputs.empty() || !gives_float32(graph, node)) return false;
  if (node.is("BatchNormalization")) return is_plain_batch_norm(node);
  return has_trait(node, Trait::kFusibleElementwise);
}

/// Whether `part` is known to repeat in `whole`, so that fusing would compute it many times over.
bool is_broadcast(const Fact& part, const Fact& whole) {
  if (!part.dims || !whole.dims) return false;
  return !std::ranges::equal(*part.dims, *whole.dims,
                             [](Dim a, Dim b) { return !a.same_as(1) || b.same_as(1); });
}

bool fuse_elementwise_chain(GraphEditor& graph, const Node& root) {
  if (!is_elementwise(graph, root)) return false;
  const Fact& result = graph.fact(root.outputs[0]);
  std::vector<const Node*> nodes{&root};
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i]->inputs) {
      const Node* producer = name.empty() ? nullptr : graph.producer(name);
      if (producer != nullptr && nodes.size() < kMostNodes &&
          std::ranges::count(nodes, producer) == 0 && is_elementwise(graph, *producer) &&
          !is_broadcast(graph.fact(name), result) && graph.is_used_only_by(name, nodes)) {
        nodes.push_back(producer);
      }
    }
  }
  if (nodes.size() == 1) return false;
  std::ranges::sort(nodes);  // They lie in one vector, in the graph's order.
  fuse(graph, {.kind = fused::kElementwise,
               .nodes = nodes,
               .main = nodes.front(),
               .first_input = nodes.front()->inputs[0]});
  return true;
}

}  // namespace

int fuse_elementwise(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return fuse_elementwise_chain(graph, node); },
                            GraphEditor::Order::kBackward);
}

}  // namespace pellucid
