#pragma once

#include <string>
#include <string_view>

namespace pellucid {

struct Utf8Character {
  /// A byte that starts no well-formed sequence is a character of its own, and not valid.
  std::string_view bytes;
  char32_t code = 0;
  bool valid = false;
};

/// Removes the first character from `text`, which must not be empty.
Utf8Character take_character(std::string_view& text);

/// False, with nothing appended, for a surrogate or a code beyond Unicode.
bool append_character(std::string& text, char32_t code);

/// Whether a terminal or an editor would obey the character instead of showing it: control codes,
/// line separators, and the marks that reorder text.
bool is_control(char32_t code);

}  // namespace pellucid
