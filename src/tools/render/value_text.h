#pragma once

// Types, tensors and attributes in Python's notation, as text plots have them. All is printable.

#include <cstddef>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace pellucid {

/// `text(item)` for each of `items`, with `separator` between them.
template <typename Items, typename Text>
std::string joined(const Items& items, std::string_view separator, const Text& text) {
  std::string result;
  bool is_first = true;
  for (const auto& item : items) {
    if (!is_first) result += separator;
    result += text(item);
    is_first = false;
  }
  return result;
}

/// The first `count` characters and "...", if there are more.
std::string cut_short(std::string_view text, size_t count);

/// "'name'".
std::string python_string(std::string_view text);

/// "type=dtype('float32') shape=['batch', 3]". Unless `exact`, a scalar's shape reads None, as that
/// of an unknown rank does.
std::string declared_type_text(const ValueType& type, bool exact);

/// "type=int64 shape=(2,) -- array([ 1, -1])", with the elements where there are fewer than five.
std::string initializer_text(const Tensor& tensor, bool exact);

enum class AttributeStyle {
  kBrief,     ///< Long values are abridged.
  kFamiliar,  ///< A float has two decimals and integers are all listed.
  kExact,     ///< Nothing is rounded, and a digest follows whatever is abridged.
};

/// For any attribute but subgraphs, which the caller names.
std::string attribute_text(const AttributeValue& value, AttributeStyle style);

/// "float32[batch, 3, ?]"; "?" when not even the type is known.
std::string shape_text(const ValueInfo& value);

}  // namespace pellucid
