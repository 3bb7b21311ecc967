#include "ops/text/letter_case.h"

#include <utf8proc.h>

#include "core/utf8.h"

namespace pellucid {

char32_t to_lower(char32_t code) { return utf8proc_tolower(static_cast<utf8proc_int32_t>(code)); }

char32_t to_upper(char32_t code) {
  // utf8proc gives the sharp s a capital, which Unicode's mapping does not.
  return code == 0xDF ? code : utf8proc_toupper(static_cast<utf8proc_int32_t>(code));
}

char32_t fold_case(char32_t code) {
  // The dotted capital and the dotless small i of Turkish are letters of their own.
  return code == 0x130 || code == 0x131 ? code : to_lower(to_upper(code));
}

std::string map_characters(std::string_view text, char32_t (*map)(char32_t)) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    if (const Utf8Character character = take_character(text); character.valid) {
      append_character(result, map(character.code));
    } else {
      result += character.bytes;
    }
  }
  return result;
}

}  // namespace pellucid
