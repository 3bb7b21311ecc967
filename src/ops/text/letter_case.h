#pragma once

// Unicode's simple case mappings, of one character to one. No locale plays a part.

#include <string>
#include <string_view>

namespace pellucid {

char32_t to_lower(char32_t code);
char32_t to_upper(char32_t code);
/// One character for all that differ only in case, such as the three sigmas.
char32_t fold_case(char32_t code);

/// Maps each character of UTF-8 text. Bytes that are not UTF-8 stay.
std::string map_characters(std::string_view text, char32_t (*map)(char32_t));

}  // namespace pellucid
