#include "passes/quantize/packed_weights.h"

#include <algorithm>

#include "core/tensor/shape.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/arguments.h"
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

bool is_large_half_constant(const GraphEditor& graph, const std::string& name) {
  return is_large_constant(graph, name, kHalfTypes);
}

bool is_plain_product(const Node& node) {
  return node.is("MatMul") ||
         (node.is("Gemm") && !attribute<bool>(node, "transA") &&
          attribute<float>(node, "alpha") == 1 && attribute<float>(node, "beta") == 1);
}

std::vector<const Node*> row_gathers(const GraphEditor& graph, const std::string& table) {
  if (!is_large_constant(graph, table, kHalfTypes + Types<float>()) ||
      graph.least_rank(table) != 2) {
    return {};
  }
  std::vector<const Node*> nodes = graph.readers(table);
  std::erase_if(nodes, [&](const Node* node) {
    return !node->is("Gather") || !graph.is_checked(*node) ||
           normalize_axis(attribute<int64_t>(*node, "axis"), 2) != 0;
  });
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
  if (casts && !(is_large_half_constant(graph, source) && gives_float32(graph, first))) return {};
  if (transposes &&
      (row_gathers(graph, source).empty() || transpose_permutation(*nodes.back(), 2)[0] != 1)) {
    return {};
  }
  nodes.push_back(next);
  return nodes;
}

}  // namespace pellucid
