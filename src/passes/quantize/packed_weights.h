#pragma once

// Weights that stay as the file has them up to the GEMM that reads them.

#include <string>
#include <vector>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Whether the value is a constant of a half type that is worth keeping so.
bool is_large_half_constant(const GraphEditor& graph, const std::string& name);

/// A MatMul, or a Gemm without scaling or a transposed A.
bool is_plain_product(const Node& node);

/// The Gathers of whole rows of a large constant matrix of floats.
std::vector<const Node*> row_gathers(const GraphEditor& graph, const std::string& table);

/// The nodes from `first` that make the weights of one such product and nothing else, and then that
/// product: the body of a fused::kPackedGemm, but for its type. Empty if there are none.
std::vector<const Node*> packed_gemm_from(const GraphEditor& graph, const Node& first);

}  // namespace pellucid
