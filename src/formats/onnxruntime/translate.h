#pragma once

#include "graph/model.h"

namespace pellucid {

/// Replaces the operators that only ONNX Runtime defines, in a model without function calls and in
/// its subgraphs, by standard nodes of the model's own opset. Each keeps the origin of the node
/// that it comes from. An operator that has no translation stays, and so does its domain's import.
/// `nchwc_block` is that of SessionOptions. Throws kUnsupported for a form that is not translated.
void translate_dialects(Model& model, int nchwc_block);

}  // namespace pellucid
