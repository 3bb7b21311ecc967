// Comparisons, Boolean operators and Where.

#include <functional>
#include <utility>
#include <vector>

#include "ops/math/elementwise.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

constexpr auto kEquatable = kNumbers + kBools + Types<std::string>();

void infer_comparison(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  outputs[0] = {.type = ElementType::kBool, .dims = broadcast_operand_dims(node, inputs)};
}

template <const auto& kTypes, typename Function>
void compare(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  zip_elements(kTypes, broadcast_operands(node, inputs, outputs[0]), outputs[0], Function());
}

/// 1, 0 or unknown.
Dim are_equal(Dim a, Dim b) {
  if (a.same_as(b)) return 1;
  if (b.is_symbol()) std::swap(a, b);
  // A symbol is a size, so it is never negative.
  if (a.differs_from(b) || (a.is_symbol() && b.is_number() && b.number() < 0)) return 0;
  return {};
}

void infer_equal(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  infer_comparison(node, inputs, outputs);
  const auto operands = broadcast_elements(node, inputs, outputs[0]);
  if (!operands) return;
  Dims elements = (*operands)[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    elements[i] = are_equal(elements[i], (*operands)[1][i]);
  }
  outputs[0].elements = std::move(elements);
}

Dim choose(Dim condition, Dim if_true, Dim if_false) {
  if (condition.is_number()) return condition.number() != 0 ? if_true : if_false;
  return if_true.same_as(if_false) ? if_true : Dim();
}

void infer_where(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[1], kTensorTypes, "the values");
  require_same_type(inputs, 1);
  outputs[0] = {.type = inputs[1].type, .dims = broadcast_input_dims(inputs)};
  const auto operands = broadcast_elements(node, inputs, outputs[0]);
  if (!operands) return;
  Dims elements = (*operands)[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    elements[i] = choose(elements[i], (*operands)[1][i], (*operands)[2][i]);
  }
  outputs[0].elements = std::move(elements);
}

void run_where(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  const Tensor condition = broadcast_to(inputs[0], y.shape());
  const Tensor if_true = broadcast_to(inputs[1], y.shape());
  broadcast_into(inputs[2], y);
  const std::span<const bool> chosen = condition.values<bool>();
  visit_storage(y.type(), [&]<typename T>(const T&) {
    const T* from = reinterpret_cast<const T*>(if_true.data());
    T* to = reinterpret_cast<T*>(y.data());
    for (size_t i = 0; i < chosen.size(); ++i) {
      if (chosen[i]) to[i] = from[i];
    }
  });
}

template <typename Function>
Operator ordering(std::string_view name, int since) {
  return elementwise(name, since, {2, 2}, kNumbers + kHalfTypes, infer_comparison,
                     compare<kNumbers, Function>)
      .with(Trait::kDiscontinuous | Trait::kPiecewiseConstant);
}

template <typename Function>
Operator connective(std::string_view name) {
  return elementwise(name, 1, {2, 2}, kBools, infer_comparison, compare<kBools, Function>)
      .with({AttributeSchema("axis", AttributeType::kInt).before(7),
             AttributeSchema("broadcast", 0).before(7)});
}

}  // namespace

std::span<const Operator> logic_operators() {
  using enum Trait;
  static const std::vector<Operator> kOperators = {
      elementwise("Equal", 1, {2, 2}, kEquatable + kHalfTypes, infer_equal,
                  compare<kEquatable, std::equal_to<>>)
          .revised_in({7, 11, 13, 19})
          .with({AttributeSchema("axis", AttributeType::kInt).before(7),
                 AttributeSchema("broadcast", 0).before(7)})
          .with(kDiscontinuous | kPiecewiseConstant),
      ordering<std::greater<>>("Greater", 1)
          .revised_in({7, 9, 13})
          .with({AttributeSchema("axis", AttributeType::kInt).before(7),
                 AttributeSchema("broadcast", 0).before(7)}),
      ordering<std::greater_equal<>>("GreaterOrEqual", 12).revised_in({16}),
      ordering<std::less<>>("Less", 1)
          .revised_in({7, 9, 13})
          .with({AttributeSchema("axis", AttributeType::kInt).before(7),
                 AttributeSchema("broadcast", 0).before(7)}),
      ordering<std::less_equal<>>("LessOrEqual", 12).revised_in({16}),
      connective<std::logical_and<>>("And").revised_in({7}).with(kExact),
      connective<std::logical_or<>>("Or").revised_in({7}).with(kExact),
      connective<std::not_equal_to<>>("Xor").revised_in({7}),
      {.name = "Where",
       .since = 9,
       .revisions = {16},
       .inputs = {3, 3},
       .traits = kExact,
       .types = kBools,
       .infer = infer_where,
       .reference = run_where,
       .flops = per_output_element<1>},
  };
  return kOperators;
}

}  // namespace pellucid
