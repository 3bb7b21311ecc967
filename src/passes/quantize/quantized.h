#pragma once

// What the two passes for quantized models share.

#include <optional>
#include <string>

#include "ops/quantized/quantization.h"
#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Brings each QuantizeLinear and its DequantizeLinear side by side, and dequantizes only the parts
/// of a table that are read.
int simplify_quantized(GraphEditor& graph);

/// Keeps a search through nodes that only select short.
inline constexpr size_t kMostSelections = 8;

/// Whether the node has Trait::kSelects and one output.
bool only_selects(const GraphEditor& graph, const Node& node);

/// The grid of a QuantizeLinear or DequantizeLinear from or to float32; nothing for other nodes.
std::optional<Grid> grid_of(const GraphEditor& graph, const Node* node);

/// The grid on which a float32 value is known to lie.
std::optional<Grid> grid_under(const GraphEditor& graph, const std::string& name);

}  // namespace pellucid
