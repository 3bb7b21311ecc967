#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace pellucid::test {

/// A node with the origin that reading a file would give it. `op_type` may start with a domain.
Node make_node(std::string op_type, std::vector<std::string> inputs,
               std::vector<std::string> outputs, Attributes attributes = {}, int opset = 21,
               int index = 0);

/// Builds a graph node by node. Each call returns the name of the value that it defines.
class GraphBuilder {
 public:
  explicit GraphBuilder(int opset = 21) : opset_(opset) {}

  /// A size of -1 is free.
  std::string input(const std::string& name, const Shape& shape,
                    ElementType type = ElementType::kFloat32);
  std::string constant(Tensor value);
  std::string add(const std::string& op_type, std::vector<std::string> inputs,
                  Attributes attributes = {});
  /// For a node with several outputs.
  std::vector<std::string> add_many(const std::string& op_type, std::vector<std::string> inputs,
                                    int outputs, Attributes attributes = {});

  Graph build(const std::vector<std::string>& outputs) const;

 private:
  int opset_;
  Graph graph_;
};

}  // namespace pellucid::test
