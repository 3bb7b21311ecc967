#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/attributes.h"
#include "pellucid/options.h"

namespace pellucid {

struct CustomCall;

/// The domain of the nodes that fusion makes.
inline constexpr std::string_view kFusedDomain = "pellucid.fused";

/// Keys and values that mean something to other tools. They are only kept, for saving.
using Metadata = std::vector<std::pair<std::string, std::string>>;

/// What a node stands for in the user's model. Rewrites carry it along, so that profiles and
/// errors speak of the user's nodes.
struct Origin {
  /// The main node: its name (`<OpType>_<index>` where unnamed), operator, and place in its graph.
  std::string name;
  std::string op_type;
  std::string domain;
  int index = 0;
  /// The names of all nodes covered, the main one included.
  std::vector<std::string> source_nodes;
  /// The main node's note, which goes before the session's choice.
  std::optional<Precision> precision;
};

struct Node {
  std::string op_type;
  /// Values are referred to by name; "" is an optional one left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
  /// The version of `domain` that the model imports, which decides the operator's meaning.
  int opset = 0;
  /// "" is the default ONNX domain.
  std::string domain;
  std::string name;
  std::string overload;
  std::string doc;
  Origin origin;
  /// For a fused node, the nodes that it stands for, in order, under the enclosing graph's value
  /// names. They are its whole definition; `inputs` lists what they read from outside.
  std::vector<Node> body;
  Metadata metadata;
  /// For an operator that the caller has brought.
  std::shared_ptr<const CustomCall> custom;

  /// Whether this is the standard operator `type`.
  bool is(std::string_view type) const { return domain.empty() && op_type == type; }
  bool is_fused() const { return !body.empty(); }
  bool is_fused(std::string_view type) const { return is_fused() && op_type == type; }
  bool has_input(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  bool has_output(size_t index) const { return index < outputs.size() && !outputs[index].empty(); }

  /// For messages: "node 'stem' (Conv)".
  std::string label() const {
    return "node '" + (origin.name.empty() ? name : origin.name) + "' (" + op_type + ")";
  }
};

}  // namespace pellucid
