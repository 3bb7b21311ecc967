#pragma once

#include "graph/model.h"

namespace pellucid {

enum class UnnamedNodes { kName, kLeave };

/// Makes a model whose functions were inlined plain ONNX again. Each fused node becomes the call of
/// a function of its own in kFusedDomain, which inline_functions() undoes without changing a name.
/// Every node gets its origin's name, made unique. Opset imports and the IR version grow as needed.
Model outline_functions(Model model, UnnamedNodes unnamed = UnnamedNodes::kName);

}  // namespace pellucid
