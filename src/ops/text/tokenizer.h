#pragma once

#include "ops/schema/operator.h"

namespace pellucid {

/// onnxruntime's Tokenizer, which skl2onnx writes for scikit-learn's text vectorizers.
Operator tokenizer_operator();

}  // namespace pellucid
