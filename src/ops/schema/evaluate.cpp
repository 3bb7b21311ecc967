#include "ops/schema/evaluate.h"

#include "core/fail.h"
#include "graph/node_error.h"
#include "ops/schema/apply.h"
#include "ops/schema/registry.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

const Operator& operator_with_kernel(const Node& node) {
  const Operator* op = find_operator(node);
  if (op == nullptr || !op->has_kernel()) {
    fail(ErrorKind::kUnsupported, "there is no kernel for this operator in opset {}", node.opset);
  }
  return *op;
}

std::vector<Tensor> outputs_for(const Node& node, Inputs<Tensor> inputs) {
  try {
    const Operator& op = operator_with_kernel(node);
    const std::vector<Fact> facts = apply_rule(op, node, InputFacts(inputs));
    return op.makes_outputs ? std::vector<Tensor>(facts.size()) : allocate_outputs(node, facts);
  } catch (const Error& error) {
    throw NodeError(node, error);
  }
}

}  // namespace

Kernel reference_kernel(const Node& node) {
  try {
    return [&node, kernel = bind_kernel(operator_with_kernel(node), node)](
               Inputs<Tensor> inputs, std::span<Tensor> outputs) {
      try {
        kernel(inputs, outputs);
      } catch (const Error& error) {
        throw NodeError(node, error);
      }
    };
  } catch (const Error& error) {
    throw NodeError(node, error);
  }
}

std::vector<Tensor> evaluate_node(const Node& node, Inputs<Tensor> inputs) {
  std::vector<Tensor> outputs = outputs_for(node, inputs);
  reference_kernel(node)(inputs, outputs);
  return outputs;
}

std::vector<Tensor> evaluate_node(const Node& node, Inputs<Tensor> inputs, const Kernel& kernel) {
  std::vector<Tensor> outputs = outputs_for(node, inputs);
  kernel(inputs, outputs);
  return outputs;
}

}  // namespace pellucid
