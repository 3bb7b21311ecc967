// Operators that keep a tensor's shape and values, in the same element type or another.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/numeric/narrow.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"
#include "ops/text/number_text.h"

namespace pellucid {
namespace {

Fact cast_fact(const Fact& input, ElementType type) {
  if (type == input.type) return input;
  Fact output{.type = type, .dims = input.dims};
  if (input.elements && kIndexTypes.kSet.contains(input.type) && kIndexTypes.kSet.contains(type)) {
    for (Dim& element : output.elements.emplace(*input.elements)) {
      if (type == ElementType::kInt32 && element.is_number()) {
        element = static_cast<int32_t>(element.number());
      }
    }
  }
  return output;
}

ElementType target_type(const Node& node) {
  const int64_t to = node.attributes.required<int64_t>("to");
  if (!is_element_type(to)) {
    fail(ErrorKind::kInvalidGraph, "attribute 'to' is {}, which is no element type", to);
  }
  const auto type = static_cast<ElementType>(to);
  if (!kTensorTypes.contains(type)) fail_unsupported_type(type);
  return type;
}

PowerRounding power_rounding(const Node& node) {
  return static_cast<PowerRounding>(choice_of(node, "round_mode", {"up", "down", "nearest"}));
}

void infer_cast(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  power_rounding(node);
  outputs[0] = cast_fact(inputs[0], target_type(node));
}

void infer_cast_like(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  power_rounding(node);
  require_type(inputs[1], kTensorTypes, "the second input");
  outputs[0] = cast_fact(inputs[0], inputs[1].type);
}

void cast_to_narrow(const Node& node, const Tensor& source, Tensor& target) {
  // Integers wrap around, whatever their width.
  const bool saturate = kSmallFloats.contains(target.type()) && attribute<bool>(node, "saturate");
  narrow_into(source, target, saturate, power_rounding(node));

  // Before opset 24, an infinity does not saturate in these two.
  constexpr TypeSet kUnsignedZero =
      kSetOf<ElementType::kFloat8E4M3Fnuz, ElementType::kFloat8E5M2Fnuz>;
  if (node.opset >= 24 || !kUnsignedZero.contains(target.type())) return;
  constexpr std::byte kNan{0x80};
  const std::vector<double> values = to_doubles(source);
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isinf(values[i])) target.data()[i] = kNan;
  }
}

void run_cast(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor source = inputs[0];
  Tensor& target = outputs[0];
  if (source.type() == target.type()) return copy_input(node, inputs, outputs);
  if (target.type() == ElementType::kString) return print_numbers(source, target);
  if (source.type() == ElementType::kString) source = parse_numbers(source, target.type());
  if (kNarrowTypes.contains(target.type())) return cast_to_narrow(node, source, target);
  convert_into(source, target);
}

void infer_bit_cast(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const ElementType type = target_type(node);
  if (type == ElementType::kString || stored_bits_of(type) != stored_bits_of(inputs[0].type)) {
    fail(ErrorKind::kInvalidGraph, "cannot take the bits of {} as {}, which has another width",
         name_of(inputs[0].type), name_of(type));
  }
  outputs[0] = {.type = type, .dims = inputs[0].dims};
}

void run_bit_cast(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span bytes(inputs[0].data(), inputs[0].byte_size());
  if (outputs[0].type() == ElementType::kBool) {
    // A bool must be 0 or 1.
    std::ranges::transform(bytes, outputs[0].values<bool>().begin(),
                           [](std::byte byte) { return byte != std::byte{0}; });
  } else {
    std::ranges::copy(bytes, outputs[0].data());
  }
}

void infer_identity(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = inputs[0];
}

void run_identity(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (kContainers.contains(inputs[0].type())) {
    outputs[0] = inputs[0];
  } else {
    copy_input(node, inputs, outputs);
  }
}

}  // namespace

std::span<const Operator> cast_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Cast",
       .since = 6,
       .revisions = {9, 13, 19, 21, 23, 24, 25, 28},
       .attributes = {type_attribute("to"), AttributeSchema("saturate", 1).since(19),
                      AttributeSchema("round_mode", "up").since(24)},
       .traits = Trait::kCasts,
       .types = kTensorTypes,
       .infer = infer_cast,
       .reference = run_cast},
      {.name = "CastLike",
       .since = 15,
       .revisions = {19, 21, 23, 24, 25},
       .inputs = {2, 2},
       .attributes = {AttributeSchema("saturate", 1).since(19),
                      AttributeSchema("round_mode", "up").since(24)},
       .traits = Trait::kCasts,
       .types = kTensorTypes,
       .infer = infer_cast_like,
       .reference = run_cast},
      {.name = "BitCast",
       .since = 26,
       .attributes = {type_attribute("to")},
       .traits = Trait::kKeepsHalves,
       .types = kNarrowTypes | kRunnableTypes,
       .infer = infer_bit_cast,
       .reference = run_bit_cast},
      {.name = "Identity",
       .revisions = {13, 14, 16, 19, 21, 23, 24, 25},
       .traits = Trait::kCopies,
       .types = kValueTypes,
       .infer = infer_identity,
       .reference = run_identity},
  };
  return kOperators;
}

}  // namespace pellucid
