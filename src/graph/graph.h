#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/node.h"
#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid {

/// The type that a model declares for a value.
struct ValueType {
  enum class Kind { kUndeclared, kTensor, kSparseTensor, kSequence, kOptional, kMap };

  Kind kind = Kind::kUndeclared;
  /// Of a tensor's elements or a map's keys.
  ElementType element = ElementType::kUndefined;
  std::optional<std::vector<Dimension>> shape;
  /// One entry: what a sequence, optional or map holds.
  std::vector<ValueType> content;
};

struct Declaration {
  std::string name;
  ValueType type;
  std::string doc;
};

struct Initializer {
  std::string name;
  Tensor value;
};

/// Nodes in an order in which they can run. Each name is defined once, here or in an enclosing
/// graph. An initializer that is also an input is a default that a run may override, not a
/// constant.
struct Graph {
  std::string name;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
  /// What the file says of intermediate values. Never relied on: exporters leave stale entries.
  std::vector<Declaration> value_info;
  std::string doc;
};

/// The names that `node`'s subgraphs read from the graphs around it, each once.
std::vector<std::string> captured_names(const Node& node);

/// Every value that `node` depends on: its inputs that are present, then captured_names().
std::vector<std::string> names_read(const Node& node);

}  // namespace pellucid
