#include "core/utf8.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace pellucid {
namespace {

Utf8Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const auto size = static_cast<size_t>(std::countl_one(lead));
  const Utf8Character single{text.substr(0, 1), lead, size == 0};
  if (size < 2 || size > 4 || size > text.size()) return single;

  char32_t code = lead & (0x7FU >> size);
  for (const char next : text.substr(1, size - 1)) {
    const auto byte = static_cast<uint8_t>(next);
    if (std::countl_one(byte) != 1) return single;
    code = code << 6 | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kLeastOfSize = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastOfSize[size] || code > 0x10FFFF || surrogate) return single;
  return {text.substr(0, size), code, true};
}

}  // namespace

Utf8Character take_character(std::string_view& text) {
  const Utf8Character character = first_character(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace pellucid
