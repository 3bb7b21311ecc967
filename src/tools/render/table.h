#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/render/terminal.h"

namespace pellucid {

enum class Align { kLeft, kRight };

struct Column {
  std::string title;
  Align align = Align::kLeft;
  /// Of its cells, in the rows that have none of their own.
  Emphasis emphasis = Emphasis::kPlain;
  /// Longer cells are shortened.
  size_t most_width = SIZE_MAX;
};

/// Text in aligned columns. Cells may hold anything: they are made printable.
class Table {
 public:
  /// Without any title, the table has no heading.
  explicit Table(std::vector<Column> columns);

  /// Cells left out at the end are empty.
  void add_row(std::vector<std::string> cells, Emphasis emphasis = Emphasis::kPlain);
  void add_rule();
  /// A faint line across the columns, which does not widen them.
  void add_note(std::string_view text);

  std::string render(Palette palette) const;

 private:
  struct Row {
    /// None in a rule or a note.
    std::vector<std::string> cells;
    Emphasis emphasis = Emphasis::kPlain;
    std::string note;
  };

  std::string render_row(const Row& row, Palette palette) const;

  std::vector<Column> columns_;
  std::vector<size_t> widths_;
  std::vector<Row> rows_;
};

/// A bar that fills `share` of `width` columns, to an eighth of a column.
std::string bar(double share, int width);

/// Rounds each of `parts` up or down so that they add up to their rounded sum.
std::vector<int64_t> round_keeping_sum(std::span<const double> parts);

}  // namespace pellucid
