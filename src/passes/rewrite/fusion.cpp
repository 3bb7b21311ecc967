#include "passes/rewrite/fusion.h"

#include <algorithm>
#include <unordered_set>

namespace pellucid {
namespace {

Node fused_node(const Fusion& fusion) {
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
    if (node->origin.precision == Precision::kFull) fused.origin.precision = Precision::kFull;
    fused.body.push_back(*node);
  }
  for (const auto& [role, name] : fusion.roles) {
    if (name.empty()) continue;
    fused.attributes.set(role,
                         int64_t{std::ranges::find(fused.inputs, name) - fused.inputs.begin()});
  }
  return fused;
}

}  // namespace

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
  graph.replace(*fusion.nodes.back(), fused_node(fusion));
}

void fuse_with_copies(GraphEditor& graph, const Fusion& fusion) {
  Node fused = fused_node(fusion);
  // Backward, since what a node that stays reads must stay too.
  std::vector<const Node*> leaving{fusion.nodes.back()};
  Renaming renaming;
  for (size_t i = fusion.nodes.size() - 1; i-- > 0;) {
    Node& part = fused.body[i];
    std::string& result = part.outputs[0];
    if (graph.is_used_only_by(result, leaving)) {
      leaving.push_back(fusion.nodes[i]);
    } else {
      result = renaming.emplace(result, graph.fresh_name(result)).first->second;
      part.name.clear();
    }
  }
  for (Node& part : fused.body) rename_reads(part, names_from(renaming));
  graph.replace(*fusion.nodes.back(), std::move(fused));
}

}  // namespace pellucid
