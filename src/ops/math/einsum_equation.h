#pragma once

#include <optional>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

/// An Einsum's equation, with a number for each letter and for each axis under the ellipsis.
struct Subscripts {
  /// So that a set of labels fits a word.
  static constexpr int kMostLabels = 64;

  /// The label of each axis.
  std::vector<std::vector<int>> inputs;
  std::vector<int> output;
  /// By label. An input's axis has this size, or 1 where it broadcasts.
  Dims sizes;
};

/// Checks the equation against the inputs. Nothing while the rank of one is unknown.
std::optional<Subscripts> einsum_subscripts(const Node& node, Inputs<Fact> inputs);

}  // namespace pellucid
