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

  /// The nodes will compute the outputs of `replaced`.
  Expansion(GraphEditor& graph, const Node& replaced) : graph_(graph), replaced_(replaced) {}

  /// Gives the node an output and returns its name, which is fresh but for the last node's.
  std::string add(Node node) { return add(std::move(node), 1).front(); }
  std::vector<std::string> add(Node node, size_t outputs);
  /// The same for a copy of `source` with another first input.
  std::string repeat(const Node& source, const std::string& input);
  /// What add() needs to repeat `source`.
  static Node copy_of(const Node& source);

  /// Makes the edit, in which the last outputs that were added become the node's. Returns true, for
  /// a rule to pass on.
  bool commit();

 private:
  GraphEditor& graph_;
  const Node& replaced_;
  std::vector<Node> nodes_;
};

}  // namespace pellucid
