#include "passes/rewrite/expansion.h"

#include <algorithm>

namespace pellucid {

std::vector<std::string> Expansion::add(Node node, size_t outputs) {
  node.outputs.resize(outputs);
  for (std::string& name : node.outputs) {
    name = graph_.fresh_name(replaced_.outputs[0] + "_" + node.op_type);
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

Node Expansion::copy_of(const Node& source) {
  return {.op_type = source.op_type,
          .inputs = source.inputs,
          .attributes = source.attributes,
          .opset = source.opset,
          .origin = source.origin};
}

std::string Expansion::repeat(const Node& source, const std::string& input) {
  Node node = copy_of(source);
  node.inputs[0] = input;
  return add(std::move(node));
}

bool Expansion::commit() {
  auto result = replaced_.outputs.rbegin();
  for (auto node = nodes_.rbegin(); result != replaced_.outputs.rend(); ++node) {
    for (size_t i = node->outputs.size(); i-- > 0;) node->outputs[i] = *result++;
  }
  Node whole{.op_type = std::string(kKind),
             .outputs = replaced_.outputs,
             .opset = 1,
             .domain = std::string(kFusedDomain),
             .origin = replaced_.origin};
  std::vector<std::string> known{""};
  for (const Node& node : nodes_) {
    for (const std::string& name : node.inputs) {
      if (std::ranges::count(known, name) == 0) whole.inputs.push_back(known.emplace_back(name));
    }
    known.insert(known.end(), node.outputs.begin(), node.outputs.end());
  }
  whole.body = std::move(nodes_);
  graph_.replace(replaced_, std::move(whole));
  return true;
}

}  // namespace pellucid
