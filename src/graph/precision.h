#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "pellucid/options.h"

namespace pellucid {

/// The key of a node's note among its metadata.
inline constexpr std::string_view kPrecisionKey = "pellucid.precision";

/// Indexed by Precision.
inline constexpr std::array<std::string_view, 2> kPrecisionNames = {"full", "fast"};

inline std::string_view name_of(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

inline std::optional<Precision> precision_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

}  // namespace pellucid
