// Operators on optionals. Any other value counts as an optional that holds it.

#include <vector>

#include "core/fail.h"
#include "ops/schema/families.h"
#include "ops/shapes/container_facts.h"

namespace pellucid {
namespace {

constexpr ElementType kOptional = ElementType::kOptional;

void infer_optional(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (inputs.find(0) != nullptr) {
    outputs[0] = Fact::container(kOptional, inputs[0]);
  } else if (node.attributes.has("type")) {
    outputs[0] = empty_container(kOptional, ElementType::kUndefined);
  } else {
    fail(ErrorKind::kInvalidGraph, "it needs an input or the attribute 'type'");
  }
}

void run_optional(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  outputs[0] = Tensor::optional(inputs.find(0) != nullptr ? inputs[0] : Tensor());
}

void infer_has_element(const Node& /*node*/, Inputs<Fact> /*inputs*/, std::span<Fact> outputs) {
  outputs[0] = Fact::of(ElementType::kBool, {});
}

void run_has_element(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor* input = inputs.find(0);
  outputs[0].values<bool>()[0] =
      input != nullptr && (input->type() != kOptional || !input->items().empty());
}

void infer_get_element(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = inputs[0].type == kOptional ? item_of(inputs[0]) : form_of(inputs[0]);
}

void run_get_element(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const bool is_optional = inputs[0].type() == kOptional;
  if (is_optional && inputs[0].items().empty()) fail(ErrorKind::kRuntime, "the optional is empty");
  outputs[0] = is_optional ? inputs[0].items().front() : inputs[0];
}

}  // namespace

std::span<const Operator> optional_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Optional",
       .since = 15,
       .revisions = {28},
       .inputs = {0, 1},
       .attributes = {{"type", AttributeType::kTypeProto}},
       .types = kTensorTypes | kSetOf<ElementType::kSequence>,
       .infer = infer_optional,
       .reference = run_optional,
       .makes_outputs = true},
      {.name = "OptionalHasElement",
       .since = 15,
       .revisions = {18, 28},
       .inputs = {0, 1},
       .types = kValueTypes,
       .infer = infer_has_element,
       .reference = run_has_element},
      {.name = "OptionalGetElement",
       .since = 15,
       .revisions = {18, 28},
       .types = kValueTypes,
       .infer = infer_get_element,
       .reference = run_get_element,
       .makes_outputs = true},
  };
  return kOperators;
}

}  // namespace pellucid
