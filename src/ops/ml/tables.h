#pragma once

// The tables that a node holds in its attributes, and lookups in them.

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/node.h"

namespace pellucid {

/// A list attribute, without a copy. Empty when absent.
template <typename T>
std::span<const T> list_of(const Node& node, std::string_view name) {
  const auto* list = node.attributes.find<std::vector<T>>(name);
  return list != nullptr ? std::span<const T>(*list) : std::span<const T>();
}

/// Whichever of the list or tensor attributes `names` has elements, as a tensor of rank 1 that
/// lives as long as the node. No tensor at all when none has; throws when several have.
Tensor find_table(const Node& node, std::initializer_list<std::string_view> names);
/// The same, but throws when none has elements.
Tensor required_table(const Node& node, std::initializer_list<std::string_view> names);
/// The numbers in find_table().
std::vector<double> numbers_of(const Node& node, std::initializer_list<std::string_view> names);

/// Throws kInvalidGraph unless the attribute `name` has `expected` elements.
void require_length(std::string_view name, int64_t length, int64_t expected);

inline constexpr int64_t kNotFound = -1;

/// Finds strings or numbers in a table, which must outlive it. NaN equals NaN, and of equal keys
/// the last counts.
class KeyIndex {
 public:
  explicit KeyIndex(const Tensor& keys);

  /// For each element its position, or kNotFound. Both must be strings, floats or integers.
  std::vector<int64_t> positions(const Tensor& values) const;

 private:
  std::unordered_map<std::string_view, int64_t> strings_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

/// target[i] = table[positions[i]], or the first element of `fallback` for kNotFound.
void take_into(const Tensor& table, std::span<const int64_t> positions, const Tensor& fallback,
               Tensor& target);

/// One zero, or one empty string.
Tensor zero_of(ElementType type);

}  // namespace pellucid
