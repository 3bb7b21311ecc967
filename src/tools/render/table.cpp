#include "tools/render/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

namespace pellucid {
namespace {

constexpr size_t kGap = 2;

std::string repeated(std::string_view text, size_t times) {
  std::string result;
  for (size_t done = 0; done < times; ++done) result += text;
  return result;
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), widths_(columns_.size()) {
  std::vector<std::string> titles(columns_.size());
  std::ranges::transform(columns_, titles.begin(), &Column::title);
  if (std::ranges::all_of(titles, &std::string::empty)) return;
  add_row(std::move(titles), Emphasis::kStrong);
  add_rule();
}

void Table::add_row(std::vector<std::string> cells, Emphasis emphasis) {
  cells.resize(columns_.size());
  for (size_t column = 0; column < cells.size(); ++column) {
    cells[column] = shortened(printable(cells[column]), columns_[column].most_width);
    widths_[column] = std::max(widths_[column], display_width(cells[column]));
  }
  rows_.push_back({std::move(cells), emphasis});
}

void Table::add_rule() { rows_.emplace_back(); }

void Table::add_note(std::string_view text) { rows_.push_back({.note = printable(text)}); }

std::string Table::render(Palette palette) const {
  size_t width = 0;
  for (const size_t column : widths_) width += (width > 0 && column > 0 ? kGap : 0) + column;
  const std::string rule = palette.paint(repeated("─", width), Emphasis::kFaint);
  std::string text;
  for (const Row& row : rows_) {
    if (!row.cells.empty()) {
      text += render_row(row, palette);
    } else {
      text += row.note.empty() ? rule : palette.paint(row.note, Emphasis::kFaint);
    }
    text += '\n';
  }
  return text;
}

std::string Table::render_row(const Row& row, Palette palette) const {
  std::string line;
  size_t owed = 0;  // Spaces are written only before text, so that no line ends in one.
  for (size_t index = 0; index < columns_.size(); ++index) {
    if (widths_[index] == 0) continue;
    const Column& column = columns_[index];
    const std::string& cell = row.cells[index];
    const size_t padding = widths_[index] - display_width(cell);
    if (column.align == Align::kRight) owed += padding;
    if (!cell.empty()) {
      line.append(std::exchange(owed, 0), ' ');
      line +=
          palette.paint(cell, row.emphasis == Emphasis::kPlain ? column.emphasis : row.emphasis);
    }
    owed += kGap + (column.align == Align::kLeft ? padding : 0);
  }
  return line;
}

std::string bar(double share, int width) {
  constexpr std::array<std::string_view, 8> kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::lround(std::clamp(share, 0.0, 1.0) * width * 8));
  return repeated("█", eighths / 8).append(kEighths.at(eighths % 8));
}

std::vector<int64_t> round_keeping_sum(std::span<const double> parts) {
  std::vector<int64_t> rounded;
  std::vector<std::pair<double, size_t>> losses;
  int64_t missing = std::llround(std::accumulate(parts.begin(), parts.end(), 0.0));
  for (const double part : parts) {
    losses.emplace_back(std::floor(part) - part, rounded.size());
    rounded.push_back(static_cast<int64_t>(std::floor(part)));
    missing -= rounded.back();
  }
  // Those that lost most are rounded up instead.
  std::sort(losses.begin(), losses.end());
  for (const auto& [loss, index] : losses) {
    if (missing-- > 0) ++rounded[index];
  }
  return rounded;
}

}  // namespace pellucid
