#include <algorithm>

#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

bool fuse_quantize(GraphEditor& graph, const Node& product) {
  if (!product.is_fused(fused::kQuantizedGemm) &&
      !product.is_fused(fused::kQuantizedWithEpilogue)) {
    return false;
  }
  const Node* quantize = graph.sole_reader(product.outputs[0]);
  if (quantize == nullptr || !quantizes_to_bytes(graph, *quantize)) return false;
  fuse(graph, {.kind = fused::kRequantized,
               .nodes = {&product, quantize},
               .main = &product,
               .first_input = product.inputs[0]});
  return true;
}

bool fuse_residual(GraphEditor& graph, const Node& node) {
  const Node& product = node.is_fused(fused::kRequantized) ? node.body.front() : node;
  if (!product.is_fused(fused::kQuantizedWithEpilogue)) return false;
  for (const Node& add : product.body) {
    if (!add.is("Add")) continue;
    for (const std::string& name : add.inputs) {
      const Node* residual = byte_source_of(graph, name);
      if (residual == nullptr || graph.constant(residual->inputs[0]) != nullptr) continue;
      fuse_with_copies(graph, {.kind = fused::kQuantizedResidual,
                               .nodes = {residual, &node},
                               .main = &node,
                               .first_input = node.inputs[0]});
      return true;
    }
  }
  return false;
}

bool fuse_integer_chain(GraphEditor& graph, const Node& product) {
  if (!graph.is_checked(product) || !(product.is_fused(fused::kRequantized) ||
                                      product.is("QLinearConv") || product.is("QLinearMatMul"))) {
    return false;
  }
  std::vector<const Node*> nodes{&product};
  const Node* next = graph.sole_reader(product.outputs[0]);
  if (next != nullptr && next->is_fused(fused::kQuantizedBinary) &&
      std::ranges::any_of(next->body, [](const Node& part) { return part.is("Add"); })) {
    nodes.push_back(next);
    next = graph.sole_reader(next->outputs[0]);
  }
  if (next != nullptr && next->is_fused(fused::kTable)) nodes.push_back(next);
  if (nodes.size() == 1) return false;
  fuse(graph, {.kind = fused::kIntegerChain,
               .nodes = std::move(nodes),
               .main = &product,
               .first_input = product.inputs[0]});
  return true;
}

}  // namespace

int fuse_requantization(GraphEditor& graph) {
  int rewrites = 0;
  for (const auto rule : {fuse_quantize, fuse_residual, fuse_integer_chain}) {
    // Backward, so that the later of two products takes their sum.
    rewrites += graph.rewrite_each([&](const Node& node) { return rule(graph, node); },
                                   GraphEditor::Order::kBackward);
  }
  return rewrites;
}

}  // namespace pellucid
