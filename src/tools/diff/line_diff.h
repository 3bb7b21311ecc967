#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tools/render/terminal.h"

namespace pellucid {

/// Neighbouring lines of one text, without their line ends.
struct Lines {
  /// The position of the first, from 0.
  size_t start = 0;
  std::vector<std::string_view> text;
};

/// A stretch of both texts.
struct DiffBlock {
  enum class Kind {
    kChanged,
    kContext,  ///< The same in both, and near a change.
    kDistant,  ///< The same in both.
  };

  Kind kind = Kind::kChanged;
  Lines first;
  Lines second;
};

/// Blocks that cover both texts in order, and point into them.
std::vector<DiffBlock> diff_lines(std::string_view first, std::string_view second);

/// Every line of both texts after "  ", "- " or "+ ", as Python's difflib.Differ marks them.
std::string text_diff(std::string_view first, std::string_view second);

std::vector<std::string_view> split_lines(std::string_view text);

struct MarkedLine {
  std::string_view mark;
  std::string text;
  Emphasis emphasis = Emphasis::kPlain;
};
/// Of a line that stands for others.
inline constexpr std::string_view kDistantMark = "@ ";

/// The same marks, with distant lines left out.
std::vector<MarkedLine> marked_changes(const std::vector<DiffBlock>& blocks);
/// For a terminal.
std::string changes_text(const std::vector<MarkedLine>& lines, Palette palette);

/// "3 lines removed, 1 added", or "no differences".
std::string changes_summary(const std::vector<DiffBlock>& blocks);

}  // namespace pellucid
