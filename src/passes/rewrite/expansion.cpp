#include "passes/rewrite/expansion.h"

#include <algorithm>

namespace pellucid {

std::string Expansion::add(Node node) {
  node.outputs = {graph_.fresh_name(replaced_.outputs[0] + "_" + node.op_type)};
  return nodes_.emplace_back(std::move(node)).outputs[0];
}

std::string Expansion::repeat(const Node& source, const std::string& input) {
  Node node{.op_type = source.op_type,
            .inputs = source.inputs,
            .attributes = source.attributes,
            .opset = source.opset,
            .origin = source.origin};
  node.inputs[0] = input;
  return add(std::move(node));
}

bool Expansion::commit() {
  nodes_.back().outputs = replaced_.outputs;
  Node whole{.op_type = std::string(kKind),
             .outputs = nodes_.back().outputs,
             .opset = 1,
             .domain = std::string(kFusedDomain),
             .origin = replaced_.origin};
  std::vector<std::string> known{""};
  for (const Node& node : nodes_) {
    for (const std::string& name : node.inputs) {
      if (std::ranges::count(known, name) == 0) whole.inputs.push_back(known.emplace_back(name));
    }
    known.push_back(node.outputs[0]);
  }
  whole.body = std::move(nodes_);
  graph_.replace(replaced_, std::move(whole));
  return true;
}

}  // namespace pellucid
