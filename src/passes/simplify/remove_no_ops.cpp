#include <algorithm>
#include <array>
#include <cmath>

#include "core/numeric/convert.h"
#include "ops/schema/arguments.h"
#include "passes/passes.h"

namespace pellucid {
namespace {

/// Whether a checked node's first output equals its input number `input`.
using Test = bool (*)(const GraphEditor& graph, const Node& node, size_t input);

bool keeps_type(const GraphEditor& graph, const Node& node, size_t input) {
  return graph.fact(node.inputs[input]).type == graph.fact(node.outputs[0]).type;
}

bool keeps_shape(const GraphEditor& graph, const Node& node, size_t input) {
  const std::optional<Dims>& before = graph.fact(node.inputs[input]).dims;
  const std::optional<Dims>& after = graph.fact(node.outputs[0]).dims;
  return before && after && std::ranges::equal(*before, *after, &Dim::same_as);
}

bool has_one_input(const GraphEditor& /*graph*/, const Node& node, size_t /*input*/) {
  return node.inputs.size() == 1;
}

bool is_not_training(const GraphEditor& graph, const Node& node, size_t /*input*/) {
  if (node.opset < 7) return attribute<bool>(node, "is_test");
  if (!node.has_input(2)) return true;
  const Tensor* training = graph.constant(node.inputs[2]);
  return training != nullptr && training->size() == 1 && to_integers(*training)[0] == 0;
}

bool keeps_axes(const GraphEditor& graph, const Node& node, size_t input) {
  const Fact& fact = graph.fact(node.inputs[input]);
  return fact.dims && std::ranges::is_sorted(transpose_permutation(node, fact.rank()));
}

bool pads_nothing(const GraphEditor& graph, const Node& node, size_t /*input*/) {
  const auto amounts = pad_amounts(node, Inputs<Fact>(graph.input_facts(node)));
  return amounts && std::ranges::all_of(*amounts, [](int64_t amount) { return amount == 0; });
}

bool slices_nothing(const GraphEditor& graph, const Node& node, size_t input) {
  if (!graph.fact(node.inputs[input]).is_concrete() || !keeps_shape(graph, node, input)) {
    return false;
  }
  const auto axes = slice_axes(node, Inputs<Fact>(graph.input_facts(node)));
  return axes && std::ranges::all_of(*axes, [](const SliceAxis& axis) { return axis.step > 0; });
}

/// The other operand of a binary node, if it is one number that does not raise the rank.
std::optional<double> scalar_beside(const GraphEditor& graph, const Node& node, size_t input) {
  const Tensor* other = graph.constant(node.inputs[1 - input]);
  if (other == nullptr || other->size() != 1) return std::nullopt;
  if (other->rank() > graph.least_rank(node.inputs[input])) return std::nullopt;
  return to_doubles(*other)[0];
}

bool has_operand_one(const GraphEditor& graph, const Node& node, size_t input) {
  return scalar_beside(graph, node, input) == 1.0;
}

/// Among floats only x + -0 and x - +0 are x: the other zero turns -0 into +0.
bool has_operand_zero(const GraphEditor& graph, const Node& node, size_t input) {
  const std::optional<double> operand = scalar_beside(graph, node, input);
  if (!operand || *operand != 0) return false;
  return kIntegers.kSet.contains(graph.fact(node.inputs[input]).type) ||
         std::signbit(*operand) == node.is("Add");
}

struct NoOp {
  std::string_view op_type;
  Test test = nullptr;
  size_t input = 0;
};

constexpr std::array kNoOps = {
    NoOp{"Add", has_operand_zero},    NoOp{"Add", has_operand_zero, 1},
    NoOp{"Cast", keeps_type},         NoOp{"CastLike", keeps_type},
    NoOp{"Concat", has_one_input},    NoOp{"Div", has_operand_one},
    NoOp{"Dropout", is_not_training}, NoOp{"Expand", keeps_shape},
    NoOp{"Flatten", keeps_shape},     NoOp{"Identity", has_one_input},
    NoOp{"Max", has_one_input},       NoOp{"Mean", has_one_input},
    NoOp{"Min", has_one_input},       NoOp{"Mul", has_operand_one},
    NoOp{"Mul", has_operand_one, 1},  NoOp{"Pad", pads_nothing},
    NoOp{"Pow", has_operand_one},     NoOp{"Reshape", keeps_shape},
    NoOp{"Slice", slices_nothing},    NoOp{"Split", keeps_shape},
    NoOp{"Squeeze", keeps_shape},     NoOp{"Sub", has_operand_zero},
    NoOp{"Sum", has_one_input},       NoOp{"Tile", keeps_shape},
    NoOp{"Transpose", keeps_axes},
};

bool uses_only_first_output(const GraphEditor& graph, const Node& node) {
  return std::none_of(node.outputs.begin() + 1, node.outputs.end(),
                      [&](const std::string& name) { return graph.is_used(name); });
}

}  // namespace

int remove_no_ops(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    for (const auto& [op_type, test, input] : kNoOps) {
      if (node.is(op_type) && graph.is_checked(node) && uses_only_first_output(graph, node) &&
          test(graph, node, input)) {
        return graph.bypass(node, node.inputs[input]);
      }
    }
    return false;
  });
}

}  // namespace pellucid
