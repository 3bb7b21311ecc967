#include "passes/rewrite/fusion.h"

#include <algorithm>
#include <unordered_set>

namespace pellucid {

void absorb(Origin& origin, const Node& node) {
  std::vector<std::string>& names = origin.source_nodes;
  for (const std::string& name : node.origin.source_nodes) {
    // Several nodes in a row can be the translation of one.
    if (names.empty() || names.back() != name) names.push_back(name);
  }
}

bool gives_float32(const GraphEditor& graph, const Node& node) {
  return graph.fact(node.outputs[0]).type == ElementType::kFloat32;
}

void fuse(GraphEditor& graph, const Fusion& fusion) {
  const Node& last = *fusion.nodes.back();
  Node fused{.op_type = std::string(fusion.kind),
             .inputs = {fusion.first_input},
             .outputs = {last.outputs[0]},
             .attributes = fusion.attributes,
             .opset = 1,
             .domain = std::string(kFusedDomain),
             .name = fusion.main->name,
             .origin = fusion.main->origin};
  fused.origin.source_nodes.clear();
  std::unordered_set<std::string_view> known = {"", fusion.first_input};
  for (const Node* node : fusion.nodes) {
    for (const std::string& name : node->inputs) {
      if (known.insert(name).second) fused.inputs.push_back(name);
    }
    known.insert(node->outputs.begin(), node->outputs.end());
    absorb(fused.origin, *node);
    fused.body.push_back(*node);
  }
  for (const auto& [role, name] : fusion.roles) {
    if (name.empty()) continue;
    fused.attributes.set(role,
                         int64_t{std::ranges::find(fused.inputs, name) - fused.inputs.begin()});
  }
  graph.replace(last, std::move(fused));
}

}  // namespace pellucid
