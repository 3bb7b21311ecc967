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
  /// What the value means, such as "IMAGE".
  std::string denotation;
  /// What each axis of `shape` means, such as "DATA_BATCH". Trailing ones may be left out.
  std::vector<std::string> axis_denotations;
};

/// The type of the Tensor that holds such a value.
ElementType value_type_of(const ValueType& type);

struct Declaration {
  std::string name;
  ValueType type;
  std::string doc;
  Metadata metadata;
};

struct Initializer {
  std::string name;
  Tensor value;
};

/// Tells other tools how a value is quantized.
struct QuantizationAnnotation {
  std::string name;
  /// Each role, such as "SCALE_TENSOR", with the name of the value that has it.
  Metadata parameters;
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
  Metadata metadata;
  /// The doc strings and metadata of the initializers that have any, without types.
  std::vector<Declaration> initializer_info;
  std::vector<QuantizationAnnotation> quantization;
};

/// The names that `node`'s subgraphs read from the graphs around it, each once.
std::vector<std::string> captured_names(const Node& node);

/// Every value that `node` depends on: its inputs that are present, then captured_names().
std::vector<std::string> names_read(const Node& node);

}  // namespace pellucid
