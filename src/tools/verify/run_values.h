#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pellucid/session.h"
#include "runtime/execute/observer.h"
#include "runtime/program.h"

namespace pellucid {

/// One result of one step.
struct RunValue {
  std::string name;
  /// For a quantized value, the names that it may have in the model before quantizing.
  std::vector<std::string> aliases;
  /// In float32, and dequantized. Undefined for a view, and for what stands for no real numbers.
  Tensor numbers;
  /// The step's main node, and what the step reads.
  std::string node;
  std::string op_type;
  std::vector<std::string> inputs;
  Arithmetic arithmetic = Arithmetic::kFloat32;
};

/// In the order in which they are computed. Of a loop, the first iteration's.
using RunValues = std::vector<RunValue>;

RunValues observe_values(const Program& program, const Feeds& feeds);

/// A run for all outputs.
std::vector<Tensor> run_observed(const Program& program, const Feeds& feeds,
                                 const StepObserver& observer);

}  // namespace pellucid
