#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pellucid/element_type.h"

namespace pellucid {

/// A dimension as a model declares it: fixed, free with a name, or free without one.
struct Dimension {
  std::optional<int64_t> size;
  std::string name;

  bool operator==(const Dimension&) const = default;
};

/// An input or output of a model.
struct ValueInfo {
  std::string name;
  ElementType type = ElementType::kUndefined;
  /// Absent when even the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
  /// For a sequence or an optional, what it holds. For a map, its keys and its values.
  std::vector<ValueInfo> content;
};

}  // namespace pellucid
