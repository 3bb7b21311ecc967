#pragma once

#include <cstddef>
#include <string>

#include "graph/model.h"

namespace pellucid {

/// Protobuf reads no message of 2 GiB, and its parsers stop a few bytes short of that.
inline constexpr size_t kLargestOnnxFile = (size_t{1} << 31) - 1024;

/// Writes a model without fused nodes, whole or not at all. If it would take more than
/// `most_bytes`, its weights go to a file beside it, whose path is returned; otherwise "". That
/// file replaces none, since the model that `path` held until now, or any other, may need what is
/// there. For the same reason `path` may not be one of the model's `data_files`.
std::string write_onnx_file(const std::string& path, const Model& model,
                            size_t most_bytes = kLargestOnnxFile);

}  // namespace pellucid
