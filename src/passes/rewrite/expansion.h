#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Several standard nodes that are to take the place of one. An editor's nodes keep their
/// positions, so until it finishes they are the body of a fused node of this kind.
class Expansion {
 public:
  static constexpr std::string_view kKind = "Expansion";

  /// The nodes will compute the only output of `replaced`.
  Expansion(GraphEditor& graph, const Node& replaced) : graph_(graph), replaced_(replaced) {}

  /// Adds a copy of `source` with another first input. Returns the name of its output, which is
  /// fresh but for the last node's.
  std::string repeat(const Node& source, const std::string& input);

  /// Makes the edit. Returns true, for a rule to pass on.
  bool commit();

 private:
  GraphEditor& graph_;
  const Node& replaced_;
  std::vector<Node> nodes_;
};

}  // namespace pellucid
