#include "analysis/step_check.h"

#include "analysis/graph_values.h"
#include "ops/control.h"

namespace pellucid {
namespace {

/// About eight units in the last place of a float.
constexpr double kInputRounding = 1e-6;

std::vector<Tensor> expected_outputs(const ObservedStep& step) {
  if (step.is_copy) return {step.inputs.front().tensor};
  Feeds inputs;
  for (const auto& [name, tensor] : step.inputs) inputs.emplace(name, tensor);
  return evaluate_alone(*step.node, inputs);
}

bool is_input_rounding(const ObservedStep& step, const Comparison& comparison) {
  return !step.is_copy && !step.inputs.empty() &&
         comparison.largest_distance <=
             kInputRounding * typical_magnitude(step.inputs.front().tensor);
}

}  // namespace

void StepCheck::check(const ObservedStep& step) {
  if (fault_) return;
  // The steps of a subgraph come one by one, and random numbers cannot be drawn again.
  if (!step.is_copy && (runs_subgraphs(*step.node) || find_random(*step.node) != nullptr)) return;
  ++totals_.count;
  const std::vector<Tensor> expected = expected_outputs(step);
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, actual] = step.outputs[i];
    const Comparison comparison = compare(expected[i], actual, tolerance_);
    if (comparison.agrees()) {
      if (comparison.largest_error > totals_.largest_error) {
        totals_.largest_error = comparison.largest_error;
        totals_.roughest_kernel = step.kernel;
      }
      continue;
    }
    std::optional<Fault>& first = is_input_rounding(step, comparison) ? doubt_ : fault_;
    if (first) continue;
    first = Fault{.cause = Fault::Cause::kKernel,
                  .culprit = std::string(step.kernel),
                  .value = std::string(name),
                  .comparison = comparison};
    if (step.node != nullptr) first->locate_at(*step.node);
    if (step.is_copy) first->op_type = step.kernel == "transfer" ? "Memcpy" : "LayoutCopy";
  }
}

}  // namespace pellucid
