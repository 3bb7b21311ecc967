// Operators that keep a tensor's shape and values, in the same element type or another.

#include <array>

#include "core/convert.h"
#include "core/fail.h"
#include "ops/families.h"
#include "ops/movement.h"
#include "ops/rules.h"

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

void infer_cast(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const int64_t to = node.attributes.required<int64_t>("to");
  if (!is_element_type(to)) {
    fail(ErrorKind::kInvalidGraph, "attribute 'to' is {}, which is no element type", to);
  }
  const auto type = static_cast<ElementType>(to);
  if (!kRunnableTypes.kSet.contains(type)) fail_unsupported_type(type);
  outputs[0] = cast_fact(inputs[0], type);
}

void infer_cast_like(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = cast_fact(inputs[0], inputs[1].type);
}

void run_cast(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  convert_into(inputs[0], outputs[0]);
}

void infer_identity(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = inputs[0];
}

/// Whether a Dropout drops elements at random. Nothing while that depends on an unknown value.
std::optional<bool> drops_elements(const Node& node, Inputs<Fact> inputs) {
  if (node.opset < 12) {
    const bool training = node.opset < 7 && !node.attributes.flag("is_test");
    return training && node.attributes.real("ratio", 0.5F) != 0;
  }
  const Fact* ratio = inputs.find(1);
  const Fact* training = inputs.find(2);
  const auto is_zero = [](const Fact& fact) {
    return fact.value && to_doubles(*fact.value)[0] == 0;
  };
  if (training == nullptr || is_zero(*training)) return false;
  if (ratio != nullptr && is_zero(*ratio)) return false;
  if (!training->value || (ratio != nullptr && !ratio->value)) return std::nullopt;
  return true;
}

[[noreturn]] void fail_training() {
  fail(ErrorKind::kUnsupported, "training mode with a ratio above 0 is not supported");
}

void infer_dropout(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (const Fact* ratio = inputs.find(1)) {
    require_type(*ratio, kFloats + kHalves, "the ratio");
    require_one_element(*ratio, "the ratio");
  }
  if (const Fact* training = inputs.find(2)) {
    require_type(*training, kBools, "training_mode");
    require_one_element(*training, "training_mode");
  }
  const std::optional<bool> drops = drops_elements(node, inputs);
  if (drops == true) fail_training();
  outputs[0] = inputs[0];
  if (!drops.has_value()) outputs[0].value.reset();
  if (outputs.size() > 1) {
    outputs[1] = {.type = node.opset < 10 ? inputs[0].type : ElementType::kBool,
                  .dims = inputs[0].dims};
  }
}

void run_dropout(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (drops_elements(node, InputFacts(inputs)) == true) fail_training();
  copy_input(node, inputs, outputs);
  if (node.has_output(1)) fill_with(scalar_of(outputs[1].type(), 1), outputs[1]);
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Cast", .since = 6, .infer = infer_cast, .reference = run_cast},
    {.name = "CastLike",
     .since = 15,
     .inputs = {2, 2},
     .infer = infer_cast_like,
     .reference = run_cast},
    {.name = "Identity", .infer = infer_identity, .reference = copy_input},
    {.name = "Dropout",
     .inputs = {1, 3},
     .outputs = {1, 2},
     .types = kFloats + kHalves,
     .infer = infer_dropout,
     .reference = run_dropout},
});

}  // namespace

std::span<const Operator> cast_operators() { return kOperators; }

}  // namespace pellucid
