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

  /// Throws unless it takes these inputs. A type that it leaves open is kUndefined.
  virtual std::vector<ElementType> output_types(const Node& node, Inputs<Fact> inputs) const = 0;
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
  /// What the model says of the node's outputs, for those whose types the operator leaves open.
  std::vector<ElementType> declared_types;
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
