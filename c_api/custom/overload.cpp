#include "c_api/custom/overload.h"

#include <algorithm>

#include <fmt/core.h>

namespace pellucid::c_api {

Overload::Overload(const OrtCustomOp& op) : op_(&op) {
  const auto presence = [&](auto OrtCustomOp::* function, size_t index) {
    const bool is_told = op.version >= OrtCustomOp::kPresenceSince && op.*function != nullptr;
    return is_told ? (op.*function)(&op, index) : Presence::kRequired;
  };
  for (size_t i = 0; i < op.input_count(&op); ++i) {
    inputs_.listed.push_back({op.input_type(&op, i), presence(&OrtCustomOp::input_presence, i)});
  }
  for (size_t i = 0; i < op.output_count(&op); ++i) {
    outputs_.listed.push_back({op.output_type(&op, i), presence(&OrtCustomOp::output_presence, i)});
  }
  if (op.version >= OrtCustomOp::kVariadicSince && inputs_.is_variadic()) {
    inputs_.least_variadic = std::max(op.least_variadic_inputs(&op), 0);
    inputs_.are_alike = op.variadic_inputs_are_alike(&op) != 0;
  }
  if (op.version >= OrtCustomOp::kVariadicSince && outputs_.is_variadic()) {
    outputs_.least_variadic = std::max(op.least_variadic_outputs(&op), 0);
    outputs_.are_alike = op.variadic_outputs_are_alike(&op) != 0;
  }
  if (op.version < OrtCustomOp::kOpsetsSince) return;
  if (op.first_opset != nullptr) first_opset_ = op.first_opset(&op);
  if (op.last_opset != nullptr) last_opset_ = op.last_opset(&op);
}

std::string Overload::Formals::objection_to(const std::vector<std::string>& names,
                                            std::string_view role) const {
  if (!is_variadic() && names.size() > listed.size()) {
    return fmt::format("the operator has at most {} {}s, but the node has {}", listed.size(), role,
                       names.size());
  }
  if (is_variadic() && least_variadic > 0 && names.size() < listed.size() - 1 + least_variadic) {
    return fmt::format("the operator has at least {} {}s, but the node has {}",
                       listed.size() - 1 + least_variadic, role, names.size());
  }
  for (size_t i = 0; i < listed.size(); ++i) {
    if (listed[i].presence == Presence::kRequired && (i >= names.size() || names[i].empty())) {
      return fmt::format("{} {} is missing", role, i);
    }
  }
  return "";
}

std::string Overload::objection_to(const Node& node, Inputs<Fact> inputs) const {
  if (node.opset < first_opset_ || node.opset > last_opset_) {
    return fmt::format("the operator is not defined in opset {}", node.opset);
  }
  for (const std::string& objection : {inputs_.objection_to(node.inputs, "input"),
                                       outputs_.objection_to(node.outputs, "output")}) {
    if (!objection.empty()) return objection;
  }
  ElementType variadic = ElementType::kUndefined;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) == nullptr || inputs[i].type == ElementType::kUndefined) continue;
    if (kContainers.contains(inputs[i].type)) {
      return fmt::format("input {} is a {}, but the operator takes a tensor", i,
                         name_of(inputs[i].type));
    }
    ElementType wanted = inputs_.at(i).type;
    if (wanted == ElementType::kUndefined && inputs_.at(i).presence == Presence::kVariadic &&
        inputs_.are_alike) {
      wanted = std::exchange(variadic, inputs[i].type);
    }
    if (wanted != ElementType::kUndefined && wanted != inputs[i].type) {
      return fmt::format("input {} is {}, but the operator takes {}", i, name_of(inputs[i].type),
                         name_of(wanted));
    }
  }
  return "";
}

ElementType Overload::open_input_type(Inputs<Fact> inputs) const {
  ElementType open = ElementType::kUndefined;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs.find(i) != nullptr && inputs_.at(i).type == ElementType::kUndefined)
      open = inputs[i].type;
  }
  return open;
}

bool Overload::is_optional_output(size_t index) const {
  return outputs_.at(index).presence == Presence::kOptional;
}

}  // namespace pellucid::c_api
