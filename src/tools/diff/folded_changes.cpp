#include "tools/diff/folded_changes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <fmt/core.h>

namespace pellucid {
namespace {

constexpr size_t kMostUnfoldedLines = 40;
constexpr int64_t kMostShownConstants = 8;
constexpr size_t kFewestFoldedLines = 6;

std::string_view unindented(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(' '), line.size()));
}

bool is_constant(std::string_view line) {
  return unindented(line).starts_with("init: ") || unindented(line).starts_with("Constant(");
}

std::string without_constants(std::string_view plot) {
  std::string rest;
  for (const std::string_view line : split_lines(plot)) {
    if (!is_constant(line)) rest.append(line) += '\n';
  }
  return rest;
}

/// Equal for lines with the same mark, operator and attributes.
size_t operator_key(const MarkedLine& line) {
  if (line.mark == kDistantMark) return 0;
  const std::string_view text = unindented(line.text);
  const size_t name_end = text.find_first_of("(:");
  // The attributes follow the inputs, and only they have an equals sign.
  const std::string_view call = text.substr(0, text.rfind(") -> "));
  const bool is_node = name_end != std::string_view::npos && text[name_end] == '(';
  const size_t attributes = is_node ? std::min(call.find('='), call.size()) : call.size();
  return std::hash<std::string>()(
      fmt::format("{}{}{}", line.mark, text.substr(0, name_end), call.substr(attributes)));
}

/// Replaces each stretch of lines whose operators have come before in that order.
void fold(std::span<const MarkedLine> lines, std::vector<MarkedLine>& folded) {
  std::vector<size_t> keys(lines.size());
  std::ranges::transform(lines, keys.begin(), operator_key);
  const auto start_at = [&](size_t i) {
    const auto start = std::span(keys).subspan(i, std::min(kFewestFoldedLines, keys.size() - i));
    return std::vector(start.begin(), start.end());
  };
  // By the operators with which a stretch starts.
  std::map<std::vector<size_t>, size_t> first_seen;
  size_t hidden = 0;
  for (size_t i = 0, hidden_until = 0; i <= lines.size(); ++i) {
    const size_t earlier = first_seen.try_emplace(start_at(i), i).first->second;
    if (earlier < i && i + kFewestFoldedLines <= lines.size())
      hidden_until = i + kFewestFoldedLines;
    if (i < hidden_until) {
      ++hidden;
      continue;
    }
    if (hidden > 0) {
      folded.push_back(
          {kDistantMark,
           fmt::format("{} lines that repeat operators from above", std::exchange(hidden, 0)),
           Emphasis::kFaint});
    }
    if (i < lines.size()) folded.push_back(lines[i]);
  }
}

}  // namespace

std::string folded_changes_text(std::string_view first, std::string_view second, Palette palette) {
  const std::vector<MarkedLine> all = marked_changes(diff_lines(first, second));
  if (all.size() <= kMostUnfoldedLines) return changes_text(all, palette);

  const auto constants = [&](Emphasis change) {
    return std::ranges::count_if(all, [&](const MarkedLine& line) {
      return line.emphasis == change && is_constant(line.text);
    });
  };
  const int64_t removed = constants(Emphasis::kRemoved);
  const int64_t added = constants(Emphasis::kAdded);
  std::vector<MarkedLine> folded;
  std::vector<MarkedLine> lines = all;
  if (removed + added > kMostShownConstants) {
    lines = marked_changes(diff_lines(without_constants(first), without_constants(second)));
    folded.push_back({kDistantMark,
                      fmt::format("{} removed and {} added", counted(removed, "constant"), added),
                      Emphasis::kFaint});
  }
  fold(lines, folded);
  if (folded.size() == all.size()) return changes_text(all, palette);
  folded.push_back({kDistantMark, "--all shows what is folded here", Emphasis::kFaint});
  return changes_text(folded, palette);
}

std::vector<bool> foldable_blocks(const std::vector<DiffBlock>& blocks) {
  std::vector<bool> foldable(blocks.size());
  if (marked_changes(blocks).size() <= kMostUnfoldedLines) return foldable;
  std::set<std::vector<size_t>> seen{{}};
  std::optional<size_t> last_folded;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].kind != DiffBlock::Kind::kChanged) continue;
    std::vector<size_t> keys;
    for (const MarkedLine& line : marked_changes({blocks[i]})) {
      if (!is_constant(line.text)) keys.push_back(operator_key(line));
    }
    if (seen.insert(std::move(keys)).second) {
      last_folded.reset();
      continue;
    }
    for (size_t each = last_folded.value_or(i); each <= i; ++each) foldable[each] = true;
    last_folded = i;
  }
  return foldable;
}

}  // namespace pellucid
