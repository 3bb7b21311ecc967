#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "formats/onnx/supplements.h"
#include "graph/model.h"

namespace pellucid {

// The model owns all its data, external data included. Its graphs are sorted and checked for
// duplicate and dangling names, and every node has its opset and origin. Operators are not checked.

/// Errors name the file.
Model read_onnx_file(const std::string& path, const Supplements& supplements = {});

/// External data is looked for in `data_folder`, and refused when that is "".
Model read_onnx(std::span<const std::byte> bytes, const std::string& data_folder = "",
                const Supplements& supplements = {});

}  // namespace pellucid
