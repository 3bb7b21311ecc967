#include "tools/show/link_lines.h"

#include <algorithm>
#include <span>
#include <utility>

#include "tools/render/terminal.h"

namespace pellucid {
namespace {

constexpr size_t kLaneWidth = 3;

struct Line {
  std::string_view text;
  std::string margin;
  /// Whether a link starts or ends here.
  bool is_linked = false;
  bool is_reader = false;
};

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back({.text = text.substr(0, end)});
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

/// Draws outside everything that is already there, so that only its branches cross other links.
void draw(const Link& link, std::vector<Line>& lines) {
  const auto spanned = std::span(lines).subspan(link.source, link.readers.back() - link.source + 1);
  size_t column = 0;
  for (const Line& line : spanned) column = std::max(column, line.margin.size());
  column += kLaneWidth - 1;
  for (Line& line : spanned) {
    line.margin.resize(column, ' ');
    line.margin += '|';
  }
  const auto branch = [](Line& line) {
    std::ranges::replace(line.margin, ' ', '-');
    line.margin.back() = '+';
    line.is_linked = true;
  };
  branch(spanned.front());
  for (const size_t reader : link.readers) {
    branch(lines[reader]);
    lines[reader].is_reader = true;
  }
}

}  // namespace

std::string with_links(std::string_view text, std::vector<Link> links) {
  std::vector<Line> lines = lines_of(text);
  std::erase_if(links, [](const Link& link) { return link.readers.empty(); });
  std::ranges::sort(links, {}, [](const Link& link) {
    return std::pair(link.readers.back() - link.source, link.source);
  });
  for (const Link& link : links) draw(link, lines);

  size_t width = 0;
  for (const Line& line : lines) width = std::max(width, display_width(line.text));
  std::string drawn;
  for (const Line& line : lines) {
    drawn += line.text;
    if (!line.margin.empty()) {
      const char fill = line.is_linked ? '-' : ' ';
      drawn += {' ', line.is_reader ? '<' : fill};
      drawn.append(width - display_width(line.text), fill) += line.margin;
    }
    drawn += '\n';
  }
  return drawn;
}

}  // namespace pellucid
