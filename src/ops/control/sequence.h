#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

/// For a SplitToSequence that its rule has accepted: the size of each part along the axis. Nothing
/// while that is not known, or when there would be more than `most` parts.
std::optional<std::vector<int64_t>> part_sizes(const Node& node, Inputs<Fact> inputs, int64_t most);

/// Whether its parts lose the axis along which they are cut.
inline bool drops_split_axis(const Node& node) {
  return !node.has_input(1) && !attribute<bool>(node, "keepdims");
}

}  // namespace pellucid
