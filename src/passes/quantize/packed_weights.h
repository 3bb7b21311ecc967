#pragma once

// Weights that stay as the file has them up to the GEMM that reads them.

#include <string>
#include <vector>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Whether a GEMM may take in a Cast of this input of the node. Folding removes the Cast if none
/// can.
bool may_pack_halves(const GraphEditor& graph, const Node& node, const std::string& input);

/// Whether the node gathers from a large constant of a half type, or transposes it for that.
bool reads_half_table(const GraphEditor& graph, const Node& node);

/// A MatMul, or a Gemm without scaling or a transposed A.
bool is_plain_product(const Node& node);

/// The Gathers of whole rows of a large constant matrix of floats.
std::vector<const Node*> row_gathers(const GraphEditor& graph, const std::string& table);

/// The nodes from `first` that make the weights of one such product and nothing else, and then that
/// product: the body of a fused::kPackedGemm, but for its type. Empty if there are none.
std::vector<const Node*> packed_gemm_from(const GraphEditor& graph, const Node& first);

/// The Gather of rows that alone reads this Transpose, if that is of a MatMul's large constant
/// weights.
const Node* tied_gather_after(const GraphEditor& graph, const Node& transpose);

}  // namespace pellucid
