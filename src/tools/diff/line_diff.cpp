#include "tools/diff/line_diff.h"

#include <algorithm>

#include <fmt/core.h>

#include "tools/diff/common_subsequence.h"

namespace pellucid {
namespace {

constexpr size_t kContextLines = 3;

Lines take_lines(const std::vector<std::string_view>& lines, size_t& next, size_t count) {
  const size_t start = next;
  next += count;
  const auto part = std::span(lines).subspan(start, count);
  return {start, {part.begin(), part.end()}};
}

/// Calls `write(mark, line, emphasis)` for each line of the block.
template <typename Write>
void for_each_line(const DiffBlock& block, const Write& write) {
  if (block.kind != DiffBlock::Kind::kChanged) {
    for (const std::string_view line : block.first.text) write("  ", line, Emphasis::kPlain);
    return;
  }
  for (const std::string_view line : block.first.text) write("- ", line, Emphasis::kRemoved);
  for (const std::string_view line : block.second.text) write("+ ", line, Emphasis::kAdded);
}

}  // namespace

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::vector<DiffBlock> diff_lines(std::string_view first, std::string_view second) {
  using enum DiffBlock::Kind;
  const std::vector<std::string_view> left = split_lines(first);
  const std::vector<std::string_view> right = split_lines(second);
  const std::vector<MatchedPair> matches = common_subsequence(left, right);

  std::vector<DiffBlock> blocks;
  MatchedPair next;
  const auto add = [&](DiffBlock::Kind kind, size_t from_left, size_t from_right) {
    if (from_left + from_right == 0) return;
    blocks.push_back({kind, take_lines(left, next.first, from_left),
                      take_lines(right, next.second, from_right)});
  };
  for (std::span<const MatchedPair> rest = matches; !rest.empty();) {
    add(kChanged, rest[0].first - next.first, rest[0].second - next.second);
    size_t same = 0;
    while (same < rest.size() && rest[same].first == next.first + same &&
           rest[same].second == next.second + same) {
      ++same;
    }
    rest = rest.subspan(same);
    const bool is_last = next.first + same == left.size() && next.second + same == right.size();
    const size_t after_change = blocks.empty() ? 0 : kContextLines;
    const size_t before_change = is_last ? 0 : kContextLines;
    // Saying that one line is left out would take that line.
    if (same <= after_change + before_change + 1) {
      add(kContext, same, same);
      continue;
    }
    const size_t distant = same - after_change - before_change;
    add(kContext, after_change, after_change);
    add(kDistant, distant, distant);
    add(kContext, before_change, before_change);
  }
  add(kChanged, left.size() - next.first, right.size() - next.second);
  return blocks;
}

std::string text_diff(std::string_view first, std::string_view second) {
  std::string text;
  for (const DiffBlock& block : diff_lines(first, second)) {
    for_each_line(block, [&](std::string_view mark, std::string_view line, Emphasis /*unused*/) {
      text.append(mark).append(line) += '\n';
    });
  }
  return text;
}

std::vector<MarkedLine> marked_changes(const std::vector<DiffBlock>& blocks) {
  std::vector<MarkedLine> lines;
  const auto write = [&](std::string_view mark, std::string_view line, Emphasis emphasis) {
    lines.push_back({mark, std::string(line), emphasis});
  };
  for (const DiffBlock& block : blocks) {
    if (block.kind == DiffBlock::Kind::kDistant) {
      write(kDistantMark, counted(std::ssize(block.first.text), "unchanged line"),
            Emphasis::kFaint);
    } else {
      for_each_line(block, write);
    }
  }
  return lines;
}

std::string changes_text(const std::vector<MarkedLine>& lines, Palette palette) {
  std::string text;
  for (const auto& [mark, line, emphasis] : lines) {
    text += palette.paint(std::string(mark) + printable(line), emphasis) + '\n';
  }
  return text;
}

std::string changes_summary(const std::vector<DiffBlock>& blocks) {
  int64_t removed = 0;
  int64_t added = 0;
  for (const DiffBlock& block : blocks) {
    if (block.kind != DiffBlock::Kind::kChanged) continue;
    removed += std::ssize(block.first.text);
    added += std::ssize(block.second.text);
  }
  if (removed + added == 0) return "no differences";
  return fmt::format("{} removed, {} added", counted(removed, "line"), added);
}

}  // namespace pellucid
