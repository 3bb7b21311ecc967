#pragma once

// How an operator declares its attributes, and how every layer reads them with their defaults.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/node.h"

namespace pellucid {

/// The numbers are those of ONNX's AttributeProto.AttributeType.
enum class AttributeType {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kFloatList = 6,
  kIntList = 7,
  kStringList = 8,
  kSparseTensor = 11,
  kTypeProto = 13,
};

struct AttributeSchema {
  /// Without a default: a node must give it, or its absence has a meaning of its own.
  AttributeSchema(std::string_view attribute, AttributeType of_type);
  // With a default, which gives the type.
  AttributeSchema(std::string_view attribute, int value);
  AttributeSchema(std::string_view attribute, float value);
  AttributeSchema(std::string_view attribute, const char* value);
  AttributeSchema(std::string_view attribute, std::vector<int64_t> values);
  AttributeSchema(std::string_view attribute, std::vector<std::string> values);

  // Out of line, as a table of them would otherwise take seconds to compile.
  AttributeSchema(const AttributeSchema& other);
  AttributeSchema& operator=(const AttributeSchema& other);
  ~AttributeSchema();

  /// An attribute whose type or default changed is declared once for each range of opsets.
  AttributeSchema since(int opset) const;
  AttributeSchema before(int opset) const;
  bool exists_in(int opset) const { return opset >= first_opset && opset < end_opset; }

  std::string_view name;
  AttributeType type;
  std::optional<AttributeValue> fallback;
  int first_opset = 1;
  int end_opset = std::numeric_limits<int>::max();
  /// Its value is the number of an element type.
  bool names_type = false;
};

/// An attribute that names an element type, without a default or with one.
AttributeSchema type_attribute(std::string_view name);
AttributeSchema type_attribute(std::string_view name, int fallback);

/// Whether the node's operator declares `name` as such an attribute.
bool names_element_type(const Node& node, std::string_view name);

/// The default that the node's operator declares; null without one. In an opset that lacks the
/// attribute it is that of the others, as the standard adds attributes without changing behaviour.
const AttributeValue* default_attribute(const Node& node, std::string_view name);

/// The node's attribute, or else its default. Throws kInvalidGraph when there is neither, but a
/// bool is then false. T is bool, int64_t, float, std::string or std::vector<int64_t>.
template <typename T>
T attribute(const Node& node, std::string_view name);

}  // namespace pellucid
