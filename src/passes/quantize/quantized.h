#pragma once

// What the passes for quantized models share.

#include <optional>
#include <string>

#include "ops/quantized/quantization.h"
#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Removes roundings that change nothing, and dequantizes only the parts of a table that are read.
int simplify_quantized(GraphEditor& graph);
/// Nodes that only move elements get int8, where their input or their result is quantized.
int move_as_integers(GraphEditor& graph);

/// Whether the node has Trait::kSelects and one output.
bool only_selects(const GraphEditor& graph, const Node& node);

/// The grid of a QuantizeLinear or DequantizeLinear from or to float32; nothing for other nodes.
std::optional<Grid> grid_of(const GraphEditor& graph, const Node* node);

/// Whether it has a grid, and is a QuantizeLinear to int8.
bool quantizes_to_bytes(const GraphEditor& graph, const Node& node);

/// The DequantizeLinear of int8 with a grid that gives this value, or null.
const Node* byte_source_of(const GraphEditor& graph, const std::string& name);

}  // namespace pellucid
