#pragma once

// Operators that a caller brings. The optimizer leaves their nodes alone, and since a kernel
// chooses its outputs' shapes while it runs, each is a graph break.

#include <memory>
#include <string>
#include <vector>

#include "graph/model.h"
#include "ops/schema/operator.h"

namespace pellucid {

class CustomOperator {
 public:
  virtual ~CustomOperator() = default;

  /// The types of the node's outputs, and perhaps their ranks, given what the model declares of
  /// them. Throws unless it takes these inputs.
  virtual std::vector<Fact> infer(const Node& node, Inputs<Fact> inputs,
                                  std::span<const Fact> declared) const = 0;
  /// The kernel assigns its outputs, and must not refer to the arguments.
  virtual Kernel make_kernel(const Node& node, Inputs<Fact> inputs,
                             std::span<const Fact> outputs) const = 0;
};

struct NamedCustomOperator {
  std::string domain;
  std::string name;
  std::shared_ptr<const CustomOperator> definition;
};

/// Ties a node to its operator.
struct CustomCall {
  std::shared_ptr<const CustomOperator> definition;
  /// What the model declares of the node's outputs; once there is a kernel, what that was made for.
  std::vector<Fact> outputs;
  /// Empty until make_custom_kernels().
  Kernel kernel;
};

/// What find_operator() gives for every such node.
const Operator& custom_call_operator();

/// Sets Node::custom in the model's graphs and functions. Throws kUnsupported if one would replace
/// an operator of Pellucid's, whose meaning the optimizer relies on.
void bind_custom_operators(Model& model, std::span<const NamedCustomOperator> operators);

/// Makes the kernel of each bound node, so that a node which its operator rejects fails the load.
void make_custom_kernels(Graph& graph);

}  // namespace pellucid
