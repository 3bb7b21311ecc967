#pragma once

#include <span>
#include <vector>

#include "graph/node.h"
#include "tools/verify/bounds/estimate.h"

namespace pellucid {

/// Whether the node reads halves as their type holds them, even where arithmetic is in float32.
bool reads_halves_rounded(const Node& node, std::span<const Tensor> results);

/// What a node that is not fused makes of `inputs`, without radii. `results` are those that the
/// reference kernel makes of the values as they are held.
std::vector<Estimate> central_values(const Node& node, Estimates inputs,
                                     std::span<const Tensor> results);

/// Gives `outputs`, from central_values(), their radii: what the radii of the inputs lead to, plus
/// `tolerance` times the size of each element's own terms.
void bound_errors(const Node& node, Estimates inputs, double tolerance,
                  std::span<Estimate> outputs);

}  // namespace pellucid
