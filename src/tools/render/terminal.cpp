#include "tools/render/terminal.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "core/utf8.h"

namespace pellucid {
namespace {

/// The large blocks only: a rare character may put a column one place off.
size_t columns_of(char32_t code) {
  constexpr auto kWide = std::to_array<std::pair<char32_t, char32_t>>({
      {0x1100, 0x115F},    // Hangul letters
      {0x2E80, 0xA4CF},    // Chinese and Japanese
      {0xAC00, 0xD7A3},    // Hangul syllables
      {0xFF01, 0xFF60},    // full-width forms
      {0x1F300, 0x1FAFF},  // emoji
      {0x20000, 0x3FFFD},  // rarer Chinese
  });
  const bool combining = code >= 0x300 && code <= 0x36F;
  const bool wide = std::ranges::any_of(
      kWide, [&](const auto& block) { return code >= block.first && code <= block.second; });
  if (combining) return 0;
  return wide ? 2 : 1;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = take_character(text);
    const auto code = static_cast<uint32_t>(character.code);
    if (character.valid && !is_control(character.code)) {
      result += character.bytes;
    } else if (character.bytes.size() == 1) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += fmt::format("\\u{:04x}", code);
    }
  }
  return result;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += columns_of(take_character(text).code);
  return width;
}

std::string shortened(std::string_view text, size_t width) {
  size_t remaining = display_width(text);
  if (remaining <= width) return std::string(text);
  while (!text.empty() && remaining >= width) remaining -= columns_of(take_character(text).code);
  return "…" + std::string(text);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Palette::paint(std::string_view text, Emphasis emphasis) const {
  if (!coloured || emphasis == Emphasis::kPlain || text.empty()) return std::string(text);
  // Indexed by Emphasis: bold, dim, cyan, red and green read well on light and dark alike.
  constexpr std::array<int, 6> kCodes = {0, 1, 2, 36, 31, 32};
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(emphasis)), text);
}

}  // namespace pellucid
