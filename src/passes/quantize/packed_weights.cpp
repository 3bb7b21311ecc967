#include "passes/quantize/packed_weights.h"

#include <algorithm>

#include "core/tensor/shape.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

bool is_large_constant(const GraphEditor& graph, const std::string& name, TypeSet types) {
  // Smaller ones stay in the cache as float32 too.
  constexpr int64_t kLeastElements = int64_t{1} << 16;
  const Tensor* constant = graph.constant(name);
  return constant != nullptr && types.contains(constant->type()) &&
         constant->size() >= kLeastElements;
}

bool is_large_table(const GraphEditor& graph, const std::string& name) {
  return is_large_constant(graph, name, kHalfTypes + Types<float>()) && graph.least_rank(name) == 2;
}

bool gathers_rows(const GraphEditor& graph, const Node& node) {
  return node.is("Gather") && graph.is_checked(node) &&
         normalize_axis(attribute<int64_t>(node, "axis"), 2) == 0;
}

bool swaps_axes(const Node& transpose) { return transpose_permutation(transpose, 2)[0] == 1; }

bool has_blocks_along_depth(const GraphEditor& graph, const Node& dequantize, const Node& product) {
  const auto is_known = [&](const std::string& name) {
    return name.empty() || graph.constant(name) != nullptr;
  };
  const int depth_axis = product.is("Gemm") && attribute<bool>(product, "transB") ? 1 : 0;
  return std::ranges::all_of(dequantize.inputs, is_known) &&
         graph.least_rank(dequantize.inputs[0]) == 2 &&
         attribute<int64_t>(dequantize, "block_size") > 0 &&
         quantized_axis(dequantize, 2) == depth_axis;
}

}  // namespace

bool may_pack_halves(const GraphEditor& graph, const Node& node, const std::string& input) {
  return is_large_constant(graph, input, kHalfTypes) &&
         (node.is("Transpose") || (is_plain_product(node) && node.inputs[1] == input));
}

bool reads_half_table(const GraphEditor& graph, const Node& node) {
  if (!node.is("Gather")) return tied_gather_after(graph, node) != nullptr;
  const Node* source = graph.producer(node.inputs[0]);
  return source != nullptr ? tied_gather_after(graph, *source) != nullptr
                           : is_large_constant(graph, node.inputs[0], kHalfTypes);
}

bool is_plain_product(const Node& node) {
  return node.is("MatMul") ||
         (node.is("Gemm") && !attribute<bool>(node, "transA") &&
          attribute<float>(node, "alpha") == 1 && attribute<float>(node, "beta") == 1);
}

std::vector<const Node*> row_gathers(const GraphEditor& graph, const std::string& table) {
  if (!is_large_table(graph, table)) return {};
  std::vector<const Node*> nodes = graph.readers(table);
  std::erase_if(nodes, [&](const Node* node) { return !gathers_rows(graph, *node); });
  return nodes;
}

std::vector<const Node*> packed_gemm_from(const GraphEditor& graph, const Node& first) {
  std::vector<const Node*> nodes;
  const Node* next = &first;
  const auto take = [&](std::string_view op_type) {
    if (next == nullptr || !next->is(op_type) || !graph.is_checked(*next)) return false;
    nodes.push_back(next);
    next = graph.sole_reader(next->outputs[0]);
    return true;
  };
  const bool dequantizes = take("DequantizeLinear");
  const bool casts = !dequantizes && take("Cast");
  const bool transposes = !dequantizes && take("Transpose");
  if (nodes.empty() || next == nullptr || !graph.is_checked(*next) || !is_plain_product(*next) ||
      next->inputs[1] != nodes.back()->outputs[0]) {
    return {};
  }
  const std::string& source = first.inputs[0];
  if (dequantizes && !has_blocks_along_depth(graph, first, *next)) return {};
  if (casts && !(is_large_constant(graph, source, kHalfTypes) && gives_float32(graph, first)))
    return {};
  if (transposes && (row_gathers(graph, source).empty() || !swaps_axes(*nodes.back()))) {
    return {};
  }
  nodes.push_back(next);
  return nodes;
}

const Node* tied_gather_after(const GraphEditor& graph, const Node& transpose) {
  if (!transpose.is("Transpose") || !graph.is_checked(transpose)) return nullptr;
  const std::string& table = transpose.inputs[0];
  const Node* gather = graph.sole_reader(transpose.outputs[0]);
  // Once widened, the MatMul reads halves through a Cast.
  const auto is_head = [&](const Node* node) {
    return node->is("MatMul") || node->is_fused(fused::kPackedGemm) || node->is("Cast");
  };
  const bool is_tied = is_large_table(graph, table) && swaps_axes(transpose) && gather != nullptr &&
                       gathers_rows(graph, *gather) &&
                       std::ranges::any_of(graph.readers(table), is_head);
  return is_tied ? gather : nullptr;
}

}  // namespace pellucid
