#include "tools/render/quantities.h"

#include <array>

#include <fmt/core.h>

namespace pellucid {

std::string grouped_text(int64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string scaled_text(double amount, std::string_view unit) {
  constexpr std::array<std::string_view, 6> kPrefixes = {"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  const int decimals = prefix == 0 || amount >= 99.95 ? 0 : (amount >= 9.995 ? 1 : 2);
  return fmt::format("{:.{}f} {}{}", amount, decimals, kPrefixes.at(prefix), unit);
}

}  // namespace pellucid
