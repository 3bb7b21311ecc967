#include "graph/unfuse.h"

#include <utility>

#include "graph/subgraphs.h"

namespace pellucid {
namespace {

void append_unfused(std::vector<Node>& from, std::vector<Node>& to) {
  for (Node& node : from) {
    if (node.is_fused()) {
      append_unfused(node.body, to);
    } else {
      edit_subgraphs(node, unfuse);
      to.push_back(std::move(node));
    }
  }
}

}  // namespace

void unfuse(Graph& graph) {
  std::vector<Node> nodes;
  nodes.reserve(graph.nodes.size());
  append_unfused(graph.nodes, nodes);
  graph.nodes = std::move(nodes);
}

}  // namespace pellucid
