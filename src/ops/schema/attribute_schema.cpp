#include "ops/schema/attribute_schema.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "ops/schema/registry.h"

namespace pellucid {

AttributeSchema::AttributeSchema(std::string_view attribute, AttributeType of_type)
    : name(attribute), type(of_type) {}

AttributeSchema::AttributeSchema(std::string_view attribute, int value)
    : name(attribute), type(AttributeType::kInt), fallback(int64_t{value}) {}

AttributeSchema::AttributeSchema(std::string_view attribute, float value)
    : name(attribute), type(AttributeType::kFloat), fallback(value) {}

AttributeSchema::AttributeSchema(std::string_view attribute, const char* value)
    : name(attribute), type(AttributeType::kString), fallback(std::string(value)) {}

AttributeSchema::AttributeSchema(std::string_view attribute, std::vector<int64_t> values)
    : name(attribute), type(AttributeType::kIntList), fallback(std::move(values)) {}

AttributeSchema::AttributeSchema(std::string_view attribute, std::vector<std::string> values)
    : name(attribute), type(AttributeType::kStringList), fallback(std::move(values)) {}

AttributeSchema::AttributeSchema(const AttributeSchema& other) = default;
AttributeSchema& AttributeSchema::operator=(const AttributeSchema& other) = default;
AttributeSchema::~AttributeSchema() = default;

AttributeSchema AttributeSchema::since(int opset) const {
  AttributeSchema result = *this;
  result.first_opset = opset;
  return result;
}

AttributeSchema AttributeSchema::before(int opset) const {
  AttributeSchema result = *this;
  result.end_opset = opset;
  return result;
}

AttributeSchema type_attribute(std::string_view name) {
  AttributeSchema result(name, AttributeType::kInt);
  result.names_type = true;
  return result;
}

AttributeSchema type_attribute(std::string_view name, int fallback) {
  AttributeSchema result = type_attribute(name);
  result.fallback = int64_t{fallback};
  return result;
}

bool names_element_type(const Node& node, std::string_view name) {
  const Operator* op = find_definition(OperatorId(node));
  return op != nullptr && std::ranges::any_of(op->attributes, [&](const AttributeSchema& schema) {
           return schema.name == name && schema.names_type;
         });
}

const AttributeValue* default_attribute(const Node& node, std::string_view name) {
  const Operator* op = find_definition(OperatorId(node));
  if (op == nullptr) return nullptr;
  const AttributeValue* found = nullptr;
  for (const AttributeSchema& schema : op->attributes) {
    if (schema.name != name || !schema.fallback) continue;
    if (found == nullptr || schema.exists_in(node.opset)) found = &*schema.fallback;
  }
  return found;
}

template <typename T>
T attribute(const Node& node, std::string_view name) {
  using Stored = std::conditional_t<std::is_same_v<T, bool>, int64_t, T>;
  const Stored* value = node.attributes.find<Stored>(name);
  if (value == nullptr) value = std::get_if<Stored>(default_attribute(node, name));
  if constexpr (std::is_same_v<T, bool>) {
    return value != nullptr && *value != 0;
  } else {
    return value != nullptr ? *value : node.attributes.required<T>(name);
  }
}

template bool attribute(const Node&, std::string_view);
template int64_t attribute(const Node&, std::string_view);
template float attribute(const Node&, std::string_view);
template std::string attribute(const Node&, std::string_view);
template std::vector<int64_t> attribute(const Node&, std::string_view);

}  // namespace pellucid
