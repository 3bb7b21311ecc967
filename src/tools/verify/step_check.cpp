#include "tools/verify/step_check.h"

#include "ops/control/control.h"
#include "ops/quantized/quantized_gemm.h"

namespace pellucid {

void StepCheck::check(const ObservedStep& step) {
  if (fault()) return;
  // The steps of a subgraph come one by one, and random numbers cannot be drawn again.
  if (!is_copy(step.kind) && (runs_subgraphs(*step.node) || find_random(*step.node) != nullptr))
    return;
  ++totals_.count;
  Witness witness{{.cause = Fault::Cause::kKernel, .culprit = std::string(step.kernel)}};
  if (step.node != nullptr) witness.accused.locate_at(*step.node);

  if (is_copy(step.kind)) {
    Fault& fault = witness.accused;
    fault.value = step.outputs.front().name;
    fault.op_type = step.kind == StepKind::kTransfer ? "Memcpy" : "LayoutCopy";
    fault.comparison = compare(step.inputs.front().tensor, step.outputs.front().tensor, 0);
    if (!fault.comparison.agrees()) copy_fault_ = std::move(fault);
    return;
  }
  const bool adds_integers = quantized_gemm_form(*step.node) != nullptr;
  witness.tolerance = tolerance_.value_or(adds_integers ? kExactSumTolerance : kStepTolerance);
  Feeds inputs;
  for (const auto& [name, tensor] : step.inputs) inputs.emplace(name, tensor);
  for (const auto& [name, tensor] : step.outputs) witness.values.emplace(name, tensor);
  check_.run(graph_of(*step.node, inputs), inputs, witness);
  if (check_.largest_error() > totals_.largest_error) {
    totals_.largest_error = check_.largest_error();
    totals_.roughest_kernel = step.kernel;
  }
}

}  // namespace pellucid
