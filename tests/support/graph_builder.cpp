#include "support/graph_builder.h"

namespace pellucid::test {
namespace {

/// Unique across builders, so that one's graph can be a subgraph of another's.
std::string fresh_name(const std::string& stem) {
  static int count = 0;
  return stem + std::to_string(count++);
}

}  // namespace

Node make_node(std::string op_type, std::vector<std::string> inputs,
               std::vector<std::string> outputs, Attributes attributes, int opset, int index) {
  const size_t dot = op_type.rfind('.');
  const std::string domain = dot == std::string::npos ? "" : op_type.substr(0, dot);
  op_type.erase(0, dot + 1);
  const std::string name = op_type + "_" + std::to_string(index);
  Origin origin{.name = name, .op_type = op_type, .index = index, .source_nodes = {name}};
  return {.op_type = std::move(op_type),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs),
          .attributes = std::move(attributes),
          .opset = domain.empty() ? opset : 1,
          .domain = domain,
          .origin = std::move(origin)};
}

std::string GraphBuilder::input(const std::string& name, const Shape& shape, ElementType type) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) dimensions.push_back(size < 0 ? Dimension{} : Dimension{size});
  graph_.inputs.push_back({name, {ValueType::Kind::kTensor, type, dimensions}});
  return name;
}

std::string GraphBuilder::constant(Tensor value) {
  graph_.initializers.push_back({fresh_name("c"), std::move(value)});
  return graph_.initializers.back().name;
}

std::string GraphBuilder::add(const std::string& op_type, std::vector<std::string> inputs,
                              Attributes attributes) {
  return add_many(op_type, std::move(inputs), 1, std::move(attributes)).front();
}

std::vector<std::string> GraphBuilder::add_many(const std::string& op_type,
                                                std::vector<std::string> inputs, int outputs,
                                                Attributes attributes) {
  std::vector<std::string> names(outputs);
  for (std::string& name : names) name = fresh_name("v");
  graph_.nodes.push_back(make_node(op_type, std::move(inputs), names, std::move(attributes), opset_,
                                   static_cast<int>(graph_.nodes.size())));
  return names;
}

Graph GraphBuilder::build(const std::vector<std::string>& outputs) const {
  Graph graph = graph_;
  for (const std::string& name : outputs) graph.outputs.push_back({name});
  return graph;
}

}  // namespace pellucid::test
