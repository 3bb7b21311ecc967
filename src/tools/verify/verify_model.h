#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "tools/run/deviation.h"
#include "tools/run/setup.h"
#include "tools/verify/error_growth.h"
#include "tools/verify/fault.h"
#include "tools/verify/pass_check.h"
#include "tools/verify/step_check.h"

namespace pellucid {

struct OutputComparison {
  std::string name;
  /// Of the sample with the largest error.
  Comparison comparison;
  /// Over all samples.
  Deviation deviation;
};

struct Verdict {
  /// None when the optimized run failed.
  std::vector<OutputComparison> outputs;
  /// These two are not known of a comparison of two models.
  std::optional<StepTotals> steps;
  std::optional<Fault> fault;
  /// False when the user has set a tolerance, which the outputs must then keep.
  bool accepts_rounding = false;
  /// If set, the outputs must keep this Deviation::error(), whatever their single elements do.
  std::optional<double> max_error;
  /// Among the user's samples, the one with the fault, or else with the largest norm error.
  std::string sample;
  double sample_error = 0;

  /// Takes in the verdict on a further sample.
  void add(Verdict next);

  bool outputs_agree() const {
    return std::ranges::all_of(outputs, &Comparison::agrees, &OutputComparison::comparison);
  }
  /// Whether the outputs differ, but only because the model magnifies rounding.
  bool is_only_rounding() const { return fault && fault->cause == Fault::Cause::kRounding; }
  /// Whether a pass or a kernel is wrong.
  bool has_culprit() const { return fault && !is_only_rounding(); }
  /// The largest among the outputs.
  double norm_error() const;
  bool agrees() const;
};

struct VerifyOptions {
  Tolerance tolerance;
  /// See Verdict.
  std::optional<double> max_error;
  /// A folder of samples to take the place of the request's inputs.
  std::optional<std::string> data;
};

/// Compares a run of `program`, which `recipe` led to, with the reference evaluator's run of
/// the source graph. Where steps round their factors, adds to `growth` what comes of that.
Verdict verify_program(const Recipe& recipe, const Program& program, const Feeds& feeds,
                       Tolerance tolerance, ErrorGrowth* growth = nullptr);

struct VerifyResult {
  Setup setup;
  /// The model that was compared with the first, in place of the reference evaluator.
  std::optional<std::string> other_model;
  Verdict verdict;
  /// The number of the user's samples that were used. 0 without any.
  size_t samples = 0;
  /// Without points where the outputs agree.
  ErrorGrowth growth;
};

VerifyResult verify_model(const ModelRequest& request, const VerifyOptions& options);

/// Runs both models on the inputs of the first, whose outputs are the ones expected. Inputs and
/// outputs are paired by name, and those that are left over in their order.
VerifyResult verify_against(const ModelRequest& request, const std::string& other_path,
                            const VerifyOptions& options);

}  // namespace pellucid
