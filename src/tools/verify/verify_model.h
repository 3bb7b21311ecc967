#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "tools/run/setup.h"
#include "tools/verify/fault.h"
#include "tools/verify/pass_check.h"
#include "tools/verify/step_check.h"

namespace pellucid {

struct OutputComparison {
  std::string name;
  Comparison comparison;
};

struct Verdict {
  /// None when the optimized run failed.
  std::vector<OutputComparison> outputs;
  /// These two are not known of a comparison of two models.
  std::optional<StepTotals> steps;
  std::optional<Fault> fault;
  /// False when the user has set a tolerance, which the outputs must then keep.
  bool accepts_rounding = false;

  bool outputs_agree() const {
    return std::ranges::all_of(outputs, &Comparison::agrees, &OutputComparison::comparison);
  }
  /// Whether the outputs differ, but only because the model magnifies rounding.
  bool is_only_rounding() const { return fault && fault->cause == Fault::Cause::kRounding; }
  bool agrees() const { return is_only_rounding() ? accepts_rounding : !fault && outputs_agree(); }
};

/// Compares a run of `program`, which `recipe` led to, with the reference evaluator's run of
/// the source graph.
Verdict verify_program(const Recipe& recipe, const Program& program, const Feeds& feeds,
                       Tolerance tolerance);

struct VerifyResult {
  Setup setup;
  /// The model that was compared with the first, in place of the reference evaluator.
  std::optional<std::string> other_model;
  Verdict verdict;
};

VerifyResult verify_model(const ModelRequest& request, Tolerance tolerance);

/// Runs both models on the inputs of the first, whose outputs are the ones expected. Inputs and
/// outputs are paired by name, and those that are left over in their order.
VerifyResult verify_against(const ModelRequest& request, const std::string& other_path,
                            Tolerance tolerance);

}  // namespace pellucid
