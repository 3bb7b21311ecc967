#include "core/utf8.h"

#include <array>

#include <utf8proc.h>

namespace pellucid {

Utf8Character take_character(std::string_view& text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  const Utf8Character character =
      size > 0 ? Utf8Character{text.substr(0, size), static_cast<char32_t>(code), true}
               : Utf8Character{text.substr(0, 1), static_cast<unsigned char>(text.front()), false};
  text.remove_prefix(character.bytes.size());
  return character;
}

bool append_character(std::string& text, char32_t code) {
  const auto point = static_cast<utf8proc_int32_t>(code);
  if (!utf8proc_codepoint_valid(point)) return false;
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(point, bytes.data()));
  return true;
}

bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace pellucid
