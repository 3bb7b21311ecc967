#include "passes/rewrite/reshape_target.h"

#include <algorithm>

namespace pellucid {
namespace {

/// Before it, the target is an attribute.
constexpr int kTargetIsInputSince = 5;

/// In a target, 0 copies the input's size and -1 is what remains.
std::optional<Shape> constant_target(const Dims& sizes, const Dims& input) {
  Shape target;
  bool leaves_one_open = false;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim size = sizes[axis];
    if (size.is_number() && size.number() != 0) {
      target.push_back(size.number());
    } else if (axis < input.size() && size.same_as(input[axis])) {
      target.push_back(0);
    } else {
      target.push_back(-1);
      leaves_one_open = true;
    }
  }
  if (std::ranges::count(target, -1) > 1) return std::nullopt;
  // Nothing remains beside a copied size that turns out to be 0.
  if (leaves_one_open && std::ranges::count(target, 0) > 0) return std::nullopt;
  return target;
}

}  // namespace

bool reshape_by_constant(GraphEditor& graph, const Node& node, const std::string& source,
                         const Dims& sizes) {
  const auto target = constant_target(sizes, graph.fact(source).dims.value_or(Dims()));
  if (!target || node.opset < kTargetIsInputSince) return false;
  Node reshape = node;
  reshape.op_type = "Reshape";
  reshape.attributes = {};
  reshape.inputs = {source, graph.new_constant(node.outputs[0] + "_shape",
                                               Tensor::of({std::ssize(*target)}, *target))};
  graph.replace(node, std::move(reshape));
  return true;
}

}  // namespace pellucid
