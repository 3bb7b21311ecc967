#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "graph/node.h"
#include "pellucid/tensor.h"
#include "profile/arithmetic.h"
#include "profile/step_kinds.h"

namespace pellucid {

/// A row-major tensor that later steps do not change.
struct ObservedValue {
  std::string_view name;
  Tensor tensor;
};

/// A step that has just run. Optional inputs and outputs that the node leaves out are not listed.
struct ObservedStep {
  /// The node that it ran or, for a copy, serves, if any.
  const Node* node = nullptr;
  /// A copy into another layout or memory has one input and one output, under the same name.
  StepKind kind = StepKind::kCompute;
  std::string_view kernel;
  Arithmetic arithmetic = Arithmetic::kFloat32;
  /// Each as it was when it was computed.
  std::vector<ObservedValue> inputs;
  std::vector<ObservedValue> outputs;
  /// The constants that it is the first of its plan to use: as given, or packed, or both.
  std::vector<Tensor> packed_weights;
};

/// Called in the order of the steps' ends, so an If follows the steps of its branch.
using StepObserver = std::function<void(const ObservedStep&)>;

}  // namespace pellucid
