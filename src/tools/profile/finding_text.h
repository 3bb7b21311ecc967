#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace pellucid {

/// "12.3%", and "under 0.1%" for a share that would read as none.
inline std::string share_text(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.1 ? "under 0.1%" : fmt::format("{:.1f}%", percent);
}

/// Adds to a finding's evidence a line for each of the first few items, and one for the rest.
template <typename Item, typename Describe>
void list_first(std::vector<std::string>& evidence, const std::vector<Item>& items,
                const Describe& describe) {
  constexpr size_t kMostListed = 5;
  for (size_t i = 0; i < items.size() && i < kMostListed; ++i) {
    evidence.push_back(describe(items[i]));
  }
  if (items.size() > kMostListed) {
    evidence.push_back(fmt::format("And {} more.", items.size() - kMostListed));
  }
}

}  // namespace pellucid
