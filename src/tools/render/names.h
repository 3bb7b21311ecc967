#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

namespace pellucid {

/// Lowers ASCII letters alone, whatever the locale.
inline std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

inline bool mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

}  // namespace pellucid
