#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/quantize/packed_weights.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

bool fuse_rounding(GraphEditor& graph, const Node& quantize) {
  if (!quantize.is("QuantizeLinear")) return false;
  const std::optional<Grid> grid = grid_of(graph, &quantize);
  if (!grid) return false;
  const Node* dequantize = graph.sole_reader(quantize.outputs[0]);
  if (grid_of(graph, dequantize) != grid || dequantize->inputs[0] != quantize.outputs[0]) {
    return false;
  }
  fuse(graph, {.kind = fused::kRounding,
               .nodes = {&quantize, dequantize},
               .main = &quantize,
               .first_input = quantize.inputs[0],
               .attributes = to_attributes(*grid)});
  return true;
}

bool fuse_dynamic_rounding(GraphEditor& graph, const Node& dequantize) {
  if (!dequantize.is("DequantizeLinear") || !gives_float32(graph, dequantize)) return false;
  const Node* quantize = graph.producer(dequantize.inputs[0]);
  if (quantize == nullptr || !quantize->is("DynamicQuantizeLinear") ||
      quantize->outputs != dequantize.inputs) {
    return false;
  }
  for (const std::string& name : quantize->outputs) {
    if (graph.sole_reader(name) == nullptr) return false;
  }
  fuse(graph, {.kind = fused::kDynamicRounding,
               .nodes = {quantize, &dequantize},
               .main = quantize,
               .first_input = quantize->inputs[0]});
  return true;
}

bool fuse_half_rounding(GraphEditor& graph, const Node& narrow) {
  if (!narrow.is("Cast") || graph.fact(narrow.inputs[0]).type != ElementType::kFloat32)
    return false;
  const ElementType half = graph.fact(narrow.outputs[0]).type;
  const Node* widen = graph.sole_reader(narrow.outputs[0]);
  if (!kHalfTypes.kSet.contains(half) || widen == nullptr || !widen->is("Cast") ||
      !graph.is_checked(*widen) || !gives_float32(graph, *widen)) {
    return false;
  }
  fuse(graph,
       {.kind = half == ElementType::kFloat16 ? fused::kFloat16Rounding : fused::kBfloat16Rounding,
        .nodes = {&narrow, widen},
        .main = &narrow,
        .first_input = narrow.inputs[0]});
  return true;
}

bool fuse_packed_gemm(GraphEditor& graph, const Node& product) {
  if (!is_plain_product(product) || !gives_float32(graph, product)) return false;
  const Node* first = graph.producer(product.inputs[1]);
  if (first != nullptr && first->is("Transpose") && graph.constant(first->inputs[0]) == nullptr) {
    first = graph.producer(first->inputs[0]);
  }
  if (first == nullptr) return false;
  const std::vector<const Node*> nodes = packed_gemm_from(graph, *first);
  if (nodes.empty()) return false;
  if (nodes.end()[-2]->is("Transpose")) {
    for (const Node* gather : row_gathers(graph, first->inputs[0])) {
      fuse(graph, {.kind = fused::kTiedGather,
                   .nodes = {gather},
                   .main = gather,
                   .first_input = gather->inputs[0]});
    }
  }
  fuse(graph, {.kind = fused::kPackedGemm,
               .nodes = nodes,
               .main = &product,
               .first_input = product.inputs[0]});
  return true;
}

bool fuse_tied_gather(GraphEditor& graph, const Node& gather) {
  const Node* transpose = gather.is("Gather") ? graph.producer(gather.inputs[0]) : nullptr;
  if (transpose == nullptr || tied_gather_after(graph, *transpose) == nullptr) return false;
  fuse(graph, {.kind = fused::kTiedGather,
               .nodes = {transpose, &gather},
               .main = &gather,
               .first_input = transpose->inputs[0]});
  return true;
}

}  // namespace

int fuse_quantized(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    return graph.is_checked(node) &&
           (fuse_rounding(graph, node) || fuse_dynamic_rounding(graph, node) ||
            fuse_half_rounding(graph, node) || fuse_packed_gemm(graph, node) ||
            fuse_tied_gather(graph, node));
  });
}

}  // namespace pellucid
