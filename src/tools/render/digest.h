#pragma once

// Hashes of contents, for telling large values apart. They hold within one build only.

#include <cstdint>

#include "graph/attributes.h"

namespace pellucid {

uint64_t digest(const Tensor& tensor);

/// All subgraphs count as equal, since the names in them may differ.
uint64_t digest(const AttributeValue& value);

}  // namespace pellucid
