#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace pellucid {

/// `text` with control codes and bytes that are not UTF-8 spelt out (`\x1b`, `\u202e`), so that a
/// terminal shows them instead of obeying them.
std::string printable(std::string_view text);

/// The columns that printable text takes.
size_t display_width(std::string_view text);

/// Printable text, cut to `width` columns by dropping its start: names differ most at their ends.
std::string shortened(std::string_view text, size_t width);

/// "1 thread", "2 threads".
std::string counted(int64_t count, std::string_view noun);

enum class Emphasis { kPlain, kStrong, kFaint, kAccent, kRemoved, kAdded };

struct Palette {
  bool coloured = false;

  std::string paint(std::string_view text, Emphasis emphasis) const;
};

}  // namespace pellucid
