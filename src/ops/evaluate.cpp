#include "ops/evaluate.h"

#include "core/fail.h"
#include "ops/apply.h"
#include "ops/registry.h"
#include "ops/rules.h"

namespace pellucid {
namespace {

const Operator& operator_with_kernel(const Node& node) {
  const Operator* op = find_operator(node);
  if (op == nullptr || op->reference == nullptr) {
    fail(ErrorKind::kUnsupported, "there is no kernel for this operator in opset {}", node.opset);
  }
  return *op;
}

}  // namespace

void run_reference(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  try {
    apply_kernel(operator_with_kernel(node), node, inputs, outputs);
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

std::vector<Tensor> evaluate_node(const Node& node, Inputs<Tensor> inputs) {
  try {
    const Operator& op = operator_with_kernel(node);
    std::vector<Tensor> outputs = allocate_outputs(node, apply_rule(op, node, InputFacts(inputs)));
    apply_kernel(op, node, inputs, outputs);
    return outputs;
  } catch (const Error& error) {
    rethrow_in(node.label(), error);
  }
}

}  // namespace pellucid
