#include "tools/verify/step_check.h"

#include "ops/control/control.h"
#include "ops/quantized/quantized_gemm.h"

namespace pellucid {
namespace {

/// Quantized factors fit 16 bits as they are.
bool rounds_factors(const ObservedStep& step) {
  const auto holds_bytes = [](const ObservedValue& input) {
    return Types<int8_t, uint8_t>::kSet.contains(input.tensor.type());
  };
  return step.arithmetic == Arithmetic::kFloat16 ||
         (step.arithmetic == Arithmetic::kInt16 && !holds_bytes(step.inputs.front()));
}

}  // namespace

StepTotals& StepTotals::operator+=(const StepTotals& other) {
  count += other.count;
  if (other.largest_error > largest_error) {
    largest_error = other.largest_error;
    roughest_kernel = other.roughest_kernel;
  }
  fast_count += other.fast_count;
  if (other.fast_count > 0) fast_arithmetic = other.fast_arithmetic;
  return *this;
}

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
  if (rounds_factors(step)) {
    ++totals_.fast_count;
    totals_.fast_arithmetic = witness.arithmetic = step.arithmetic;
  }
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
