#pragma once

#include <string_view>

#include "graph/graph.h"

namespace pellucid::onnx {

/// Reads a ValueInfoProto. A kind of value or an element type that is unknown is left undeclared.
Declaration read_declaration(std::string_view message);

}  // namespace pellucid::onnx
