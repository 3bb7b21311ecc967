// A plan depends on shapes alone. So where GroupQueryAttention's total_sequence_length is data,
// each layer would be a graph break, on its reference kernel. As the size of a Range it is a shape,
// and that one node is the only break.

#include "ops/nn/group_query_attention.h"
#include "passes/passes.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

/// The new nodes are never saved, so theirs need not be the model's.
constexpr int kOpset = 21;

bool expose_length(GraphEditor& graph, const Node& node) {
  using group_query::kTotalLength;
  if (node.domain != kMicrosoftDomain || node.op_type != "GroupQueryAttention" ||
      !graph.is_checked(node)) {
    return false;
  }
  const std::string& total = node.inputs[kTotalLength];
  if (graph.fact(total).value || graph.fact(total).elements) return false;

  const auto number = [&](int32_t value) {
    return graph.new_constant(total + "_range", Tensor::of<int32_t>({}, {value}));
  };
  Expansion nodes(graph, node);
  const auto add = [&](const char* op_type, std::vector<std::string> inputs, Attributes more = {}) {
    return nodes.add({.op_type = op_type,
                      .inputs = std::move(inputs),
                      .attributes = std::move(more),
                      .opset = kOpset,
                      .origin = node.origin});
  };
  const std::string size = add("Size", {add("Range", {number(0), total, number(1)})});
  Node attention = node;
  attention.inputs[kTotalLength] =
      add("Cast", {size}, {{"to", static_cast<int64_t>(ElementType::kInt32)}});
  nodes.add(std::move(attention), node.outputs.size());
  return nodes.commit();
}

}  // namespace

int expose_lengths(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return expose_length(graph, node); });
}

}  // namespace pellucid
