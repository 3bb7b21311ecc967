#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/rename.h"
#include "ops/shapes/inference.h"

namespace pellucid::dialects {

class BlockedValues;

/// A value, by name; "" is an optional one left out.
using Value = std::string;

/// What the translation of a whole model shares.
struct Context {
  /// Of the default domain.
  int opset = 0;
  FreshNames names;
  /// For the values so far, of all graphs.
  Facts facts;

  /// Records what follows for the outputs of a standard node, and for its subgraphs' inputs.
  void infer(const Node& node);
  void learn(Facts found);
};

/// Appends to a graph the standard nodes that stand for one foreign node.
class Builder {
 public:
  Builder(const Node& node, Graph& graph, Context& context, BlockedValues& blocked);

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  /// Those of `names` that the node has.
  Attributes attributes(std::initializer_list<std::string_view> names) const;
  int opset() const { return context_.opset; }
  BlockedValues& blocked() const { return blocked_; }

  Value input(size_t index) const { return node_.has_input(index) ? node_.inputs[index] : ""; }
  /// Throws when it is left out.
  Value required_input(size_t index) const;
  const Fact& fact(const Value& value) const;
  /// A number where the rank and the size are known.
  Dim size(const Value& value, int axis) const;
  // These refuse the node when the answer is not known before a run.
  ElementType type(const Value& value) const;
  int rank(const Value& value) const;
  const Tensor& constant_value(const Value& value) const;

  [[noreturn]] static void refuse(std::string_view what);
  /// Refuses the node unless the model's opset has `what`.
  void require_opset(int least, std::string_view what) const;

  Value constant(Tensor tensor);
  /// A scalar of the type of `like`.
  Value number(double number, const Value& like);
  Value integers(const std::vector<int64_t>& list);

  /// Adds a node with one output. Inputs that are left out at the end are dropped.
  Value op(std::string_view op_type, std::vector<Value> inputs, Attributes attributes = {});
  std::vector<Value> op_with_outputs(size_t count, std::string_view op_type,
                                     std::vector<Value> inputs, Attributes attributes = {});

  /// Makes `value` an output of the foreign node, unless that one is left out.
  void set_output(size_t index, const Value& value);
  /// Gives the outputs their names.
  void finish();

 private:
  /// Throws the fault of one of the new nodes, if that is why something is unknown.
  [[noreturn]] void refuse_unknown(std::string_view what, const Value& value) const;

  const Node& node_;
  Graph& graph_;
  Context& context_;
  BlockedValues& blocked_;
  size_t first_node_;
  /// Those that op() has defined.
  std::vector<Value> results_;
  Renaming outputs_;
};

}  // namespace pellucid::dialects
