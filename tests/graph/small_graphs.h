#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graph/subgraphs.h"
#include "support/graph_builder.h"

namespace pellucid::test {

using Names = std::vector<std::string>;

inline Graph graph_of(const Names& inputs, std::vector<Node> nodes, const Names& outputs) {
  Graph graph{.nodes = std::move(nodes)};
  for (const std::string& name : inputs) graph.inputs.push_back({name});
  for (const std::string& name : outputs) graph.outputs.push_back({name});
  return graph;
}

/// A node that holds one subgraph.
inline Node holder_of(Graph inner, const std::string& output) {
  return make_node("Hold", {}, {output},
                   {{"graph", std::make_shared<const Graph>(std::move(inner))}});
}

/// "a=Neg(x) y=Hold(){b=Add(a,a) ->b} ->y".
inline std::string text_of(const Graph& graph) {
  const auto joined = [](const Names& names) {
    std::string list;
    for (const std::string& name : names) list += (&name == names.data() ? "" : ",") + name;
    return list;
  };
  std::string text;
  for (const Node& node : graph.nodes) {
    text += joined(node.outputs) + "=" + node.op_type + "(" + joined(node.inputs) + ")";
    for_each_subgraph(node, [&](const Graph& inner) { text += "{" + text_of(inner) + "}"; });
    text += " ";
  }
  for (const Declaration& output : graph.outputs) text += "->" + output.name;
  return text;
}

}  // namespace pellucid::test
