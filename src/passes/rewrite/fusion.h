#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Records that the node of `origin` now does the work of `node` too.
void absorb(Origin& origin, const Node& node);

struct Fusion {
  /// One of ops/schema/fused.h.
  std::string_view kind;
  /// In graph order. Only the last one's output is used by other nodes.
  std::vector<const Node*> nodes;
  /// The one of `nodes` that gives its name to the whole.
  const Node* main = nullptr;
  /// Leads the fused node's inputs; the others follow in the order of their first use.
  std::string first_input;
  Attributes attributes;
  /// Attributes that hold the position of an input, with that value's name; "" leaves one out.
  std::vector<std::pair<std::string_view, std::string>> roles;
};

/// Whether a checked node's result has the one type that the fused kernels serve.
bool gives_float32(const GraphEditor& graph, const Node& node);

/// Puts a fused node at the place of the last of the nodes, where all its inputs are ready.
void fuse(GraphEditor& graph, const Fusion& fusion);

/// The same where others may use the outputs of any of the nodes. Such a node stays, and the body
/// gets a copy of it. All have one output, and only the last may be fused.
void fuse_with_copies(GraphEditor& graph, const Fusion& fusion);

}  // namespace pellucid
