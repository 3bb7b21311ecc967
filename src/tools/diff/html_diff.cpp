#include "tools/diff/html_diff.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "assets/diff.css.h"
#include "tools/diff/common_subsequence.h"
#include "tools/diff/folded_changes.h"
#include "tools/render/html.h"

namespace pellucid {
namespace {

using Words = std::vector<std::string_view>;

/// Each separator is a word of its own.
Words split_words(std::string_view line) {
  Words words;
  while (!line.empty()) {
    const size_t length = std::clamp<size_t>(line.find_first_of(" ,()[]='"), 1, line.size());
    words.push_back(line.substr(0, length));
    line.remove_prefix(length);
  }
  return words;
}

/// Marks the words that are not on `side` of a match.
std::string marked(const Words& words, const std::vector<MatchedPair>& matches,
                   size_t MatchedPair::* side) {
  std::string html;
  size_t next = 0;
  const auto mark_up_to = [&](size_t end) {
    if (next == end) return;
    html += "<mark>";
    while (next < end) html += html_escaped(words[next++]);
    html += "</mark>";
  };
  for (const MatchedPair& match : matches) {
    mark_up_to(match.*side);
    html += html_escaped(words[next++]);
  }
  mark_up_to(words.size());
  return html;
}

/// What each line of a text plot defines: a node's outputs, or the quoted name.
Words subjects_of(const Lines& lines) {
  Words subjects;
  for (std::string_view line : lines.text) {
    const size_t arrow = line.rfind(") -> ");
    if (arrow != std::string_view::npos) line.remove_prefix(arrow);
    subjects.push_back(
        line.substr(0, line.find(arrow == std::string_view::npos ? " type=" : " --")));
  }
  return subjects;
}

std::string cell(std::string_view kind, size_t position, std::string_view html) {
  return fmt::format(R"(<code class="{}" data-line="{}">{}</code>)", kind, position + 1, html);
}

std::string row(std::string_view left, std::string_view right) {
  return fmt::format("<div>{}{}</div>\n", left, right);
}

std::string same_rows(const DiffBlock& block) {
  std::string html;
  for (size_t i = 0; i < block.first.text.size(); ++i) {
    const std::string line = html_escaped(block.first.text[i]);
    html +=
        row(cell("same", block.first.start + i, line), cell("same", block.second.start + i, line));
  }
  return html;
}

/// Lines about the same thing share a row.
std::string changed_rows(const DiffBlock& block) {
  constexpr std::string_view kAbsent = R"(<code class="absent"></code>)";
  const Lines& first = block.first;
  const Lines& second = block.second;
  std::string html;
  MatchedPair next;
  const auto write_pair = [&] {
    const Words left = split_words(first.text[next.first]);
    const Words right = split_words(second.text[next.second]);
    const std::vector<MatchedPair> shared = common_subsequence(left, right);
    html += row(
        cell("removed", first.start + next.first++, marked(left, shared, &MatchedPair::first)),
        cell("added", second.start + next.second++, marked(right, shared, &MatchedPair::second)));
  };
  const auto write_up_to = [&](MatchedPair end) {
    if (end.first - next.first == 1 && end.second - next.second == 1) write_pair();
    while (next.first < end.first || next.second < end.second) {
      const auto take = [&](std::string_view kind, const Lines& lines, size_t& at, size_t stop) {
        if (at == stop) return std::string(kAbsent);
        const size_t index = at++;
        return cell(kind, lines.start + index, html_escaped(lines.text[index]));
      };
      html += row(take("removed", first, next.first, end.first),
                  take("added", second, next.second, end.second));
    }
  };
  for (const MatchedPair match : common_subsequence(subjects_of(first), subjects_of(second))) {
    write_up_to(match);
    write_pair();
  }
  write_up_to({first.text.size(), second.text.size()});
  return html;
}

std::string block_rows(const DiffBlock& block) {
  return block.kind == DiffBlock::Kind::kChanged ? changed_rows(block) : same_rows(block);
}

std::string folded(std::string_view label, std::string_view rows) {
  return fmt::format("<details><summary>{}</summary>\n{}</details>\n", label, rows);
}

}  // namespace

std::string html_diff(std::string_view first, std::string_view second,
                      const HtmlDiffOptions& options) {
  const std::vector<DiffBlock> blocks = diff_lines(first, second);
  return html_diff(blocks, "<p>" + changes_summary(blocks) + "</p>\n", options);
}

std::string html_diff(const std::vector<DiffBlock>& blocks, std::string_view summary,
                      const HtmlDiffOptions& options) {
  std::string body =
      fmt::format("<h1>{}</h1>\n{}<section class=\"diff\">\n<header><b>{}</b><b>{}</b></header>\n",
                  html_escaped(options.title), summary, html_escaped(options.first_name),
                  html_escaped(options.second_name));
  const std::vector<bool> folds =
      options.folds_repeats ? foldable_blocks(blocks) : std::vector<bool>(blocks.size());
  std::string repeats;
  int64_t repeated_lines = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const DiffBlock& block = blocks[i];
    if (folds[i]) {
      repeats += block_rows(block);
      repeated_lines += std::max(std::ssize(block.first.text), std::ssize(block.second.text));
      if (i + 1 < blocks.size() && folds[i + 1]) continue;
      body += folded(
          counted(std::exchange(repeated_lines, 0), "line") + " of constants or repeated operators",
          std::exchange(repeats, ""));
    } else if (block.kind == DiffBlock::Kind::kDistant) {
      body += folded(counted(std::ssize(block.first.text), "unchanged line"), same_rows(block));
    } else {
      body += block_rows(block);
    }
  }
  body += "</section>\n";
  std::string html = html_fragment(options.element_id, {assets::kDiffCss}, body);
  if (options.whole_page) html = html_page(options.title, html);
  return html;
}

}  // namespace pellucid
