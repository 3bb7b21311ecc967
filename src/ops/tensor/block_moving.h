#pragma once

#include <vector>

#include "graph/node.h"

namespace pellucid {

/// DepthToSpace or SpaceToDepth as a reshaping, a transposition, and a reshaping to the output.
struct BlockTransposition {
  Shape split;
  std::vector<int> permutation;
};
BlockTransposition block_transposition(const Node& node, const Shape& input);

}  // namespace pellucid
