#pragma once

#include <vector>

#include "formats/onnx/supplements.h"
#include "ops/custom/custom_operator.h"

namespace pellucid {

/// What a caller adds to a model as it is loaded.
struct Additions {
  Supplements supplements;
  std::vector<NamedCustomOperator> operators;
};

}  // namespace pellucid
