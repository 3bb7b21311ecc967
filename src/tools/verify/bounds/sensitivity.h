#pragma once

// How far a node's results can move when its inputs move within their radii.

#include <span>
#include <vector>

#include "graph/node.h"
#include "tools/verify/bounds/estimate.h"

namespace pellucid {

/// With an undefined tensor for an input that is left out.
std::vector<Tensor> values_of(Estimates inputs);

/// Element by element.
std::vector<double> distances(const Tensor& a, const Tensor& b);

enum class Corners { kOfAll, kOfInexactElements };

/// For a node that is monotonic in each input, at least over so short a way: the largest distances
/// from `center` of its result `output`, with each input at one end of its radii. Empty when the
/// inputs are certain. An undefined `center` is computed.
std::vector<double> corner_distances(const Node& node, Estimates inputs, Tensor center,
                                     Corners corners = Corners::kOfAll, size_t output = 0);

void bound_softmax(const Node& node, const Estimate& x, double tolerance, Estimate& y);

/// For any other node. Moves the elements of its inputs up or down by their radii, and those of the
/// first by this `fraction` too, and widens each output by a multiple of its largest change.
void add_sensitivity(const Node& node, Estimates inputs, double fraction,
                     std::span<Estimate> outputs);

}  // namespace pellucid
