#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

struct Graph;

/// Immutable, so that copies of a node can share it: an edit stores a new one.
using Subgraph = std::shared_ptr<const Graph>;

/// Inside a function, stands for an attribute of the calling node.
struct AttributeReference {
  std::string name;
  int type = 0;  ///< ONNX's AttributeProto.AttributeType.
};

/// A kind of attribute that no operator here reads, kept as its whole AttributeProto.
struct OpaqueAttribute {
  std::string bytes;
};

using AttributeValue =
    std::variant<int64_t, float, std::string, Tensor, Subgraph, std::vector<int64_t>,
                 std::vector<float>, std::vector<std::string>, std::vector<Tensor>,
                 std::vector<Subgraph>, AttributeReference, OpaqueAttribute>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

/// A node's attributes, in the file's order.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> items) : items_(items) {}

  bool has(std::string_view name) const { return find_value(name) != nullptr; }
  const AttributeValue* find_value(std::string_view name) const;

  /// Null when absent. Throws kInvalidGraph when the attribute holds another type.
  template <typename T>
  const T* find(std::string_view name) const {
    const AttributeValue* value = find_value(name);
    if (value == nullptr) return nullptr;
    const T* typed = std::get_if<T>(value);
    if (typed == nullptr) fail_wrong_type(name, *value, T{});
    return typed;
  }

  /// Throws kInvalidGraph when absent.
  template <typename T>
  const T& required(std::string_view name) const {
    const T* value = find<T>(name);
    if (value == nullptr) fail_missing(name);
    return *value;
  }

  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback = {}) const;

  void set(std::string_view name, AttributeValue value);
  void erase(std::string_view name);

  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  size_t size() const { return items_.size(); }

 private:
  [[noreturn]] static void fail_missing(std::string_view name);
  [[noreturn]] static void fail_wrong_type(std::string_view name, const AttributeValue& found,
                                           const AttributeValue& expected);

  std::vector<Attribute> items_;
};

}  // namespace pellucid
