// Groups of convolutions that a back end can run with less traffic to memory.

#include <algorithm>

#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// The constant filters of a float32 Conv, alone or with its epilogue; else null. They may be
/// quantized.
const Tensor* filters_of(const GraphEditor& graph, const Node* node) {
  if (node == nullptr || (!node->is("Conv") && !node->is_fused(fused::kConv)) ||
      !graph.is_checked(*node) || !gives_float32(graph, *node)) {
    return nullptr;
  }
  const std::string& filters = (node->is_fused() ? node->body.front() : *node).inputs[1];
  const Node* producer = graph.producer(filters);
  const bool is_quantized = producer != nullptr && producer->is("DequantizeLinear");
  return graph.constant(is_quantized ? producer->inputs[0] : filters);
}

int64_t groups_of(const Node& node) {
  return attribute<int64_t>(node.is_fused() ? node.body.front() : node, "group");
}

bool is_dense(const GraphEditor& graph, const Node* node) {
  return filters_of(graph, node) != nullptr && groups_of(*node) == 1;
}

/// Whether a convolution is the only user of its input, and uses it for nothing else.
bool owns_input(const GraphEditor& graph, const Node& conv) {
  const std::string& name = conv.inputs[0];
  int64_t reads = 0;
  for (const Node& inner : conv.body) reads += std::ranges::count(inner.inputs, name);
  return graph.sole_reader(name) == &conv && reads <= 1;
}

/// The 1 x 1 convolution that alone uses the output of `node`; else null.
const Node* pointwise_after(const GraphEditor& graph, const Node& node) {
  const Node* reader = graph.sole_reader(node.outputs[0]);
  if (!is_dense(graph, reader) || reader->inputs[0] != node.outputs[0] ||
      !owns_input(graph, *reader))
    return nullptr;
  const Tensor& filters = *filters_of(graph, reader);
  return filters.size() == filters.shape()[0] * filters.shape()[1] ? reader : nullptr;
}

bool fuse_chain(GraphEditor& graph, const Node& depthwise) {
  const Tensor* filters = filters_of(graph, &depthwise);
  if (filters == nullptr || filters->rank() != 4 || filters->shape()[1] != 1 ||
      groups_of(depthwise) == 1) {
    return false;
  }
  std::vector<const Node*> nodes;
  const Node* before = graph.producer(depthwise.inputs[0]);
  if (is_dense(graph, before) && owns_input(graph, depthwise)) nodes.push_back(before);
  nodes.push_back(&depthwise);
  if (const Node* after = pointwise_after(graph, depthwise)) nodes.push_back(after);
  if (nodes.size() == 1) return false;
  fuse(graph, {.kind = fused::kConvChain,
               .nodes = nodes,
               .main = &depthwise,
               .first_input = nodes.front()->inputs[0]});
  return true;
}

bool is_one_pixel(const Fact& fact) {
  return fact.dims && fact.rank() > 2 &&
         std::ranges::all_of(std::span(*fact.dims).subspan(2),
                             [](Dim dim) { return dim.same_as(1); });
}

bool fuse_gate(GraphEditor& graph, const Node& product) {
  if (!product.is("Mul") || product.opset < kNumpyBroadcastingSince || !graph.is_checked(product))
    return false;
  const Node* conv = pointwise_after(graph, product);
  if (conv == nullptr) return false;
  const size_t gate = is_one_pixel(graph.fact(product.inputs[0])) ? 0 : 1;
  if (!is_one_pixel(graph.fact(product.inputs[gate]))) return false;
  if (!may_change_rounding(graph, *conv, conv->outputs[0])) return false;
  fuse(graph, {.kind = fused::kGatedConv,
               .nodes = {&product, conv},
               .main = conv,
               .first_input = product.inputs[1 - gate],
               .roles = {{"gate", product.inputs[gate]}}});
  return true;
}

}  // namespace

int fuse_convolutions(GraphEditor& graph) {
  return graph.rewrite_each(
      [&](const Node& node) { return fuse_gate(graph, node) || fuse_chain(graph, node); });
}

}  // namespace pellucid
