#include "tools/render/csv.h"

#include <utility>

#include <fmt/core.h>

#include "tools/render/terminal.h"

namespace pellucid {

CsvWriter& CsvWriter::text(std::string_view value) {
  constexpr std::string_view kFormulaStarts = "=+-@";
  std::string cell;
  bool at_start = true;
  for (const char c : printable(value)) {
    if (at_start && kFormulaStarts.find(c) != std::string_view::npos) cell += '\'';
    // Where the comma is the decimal sign, spreadsheets start a cell after each semicolon.
    at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
    cell.append(c == '"' ? 2 : 1, c);
  }
  add_cell(cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"');
  return *this;
}

CsvWriter& CsvWriter::number(double value, int decimals) {
  add_cell(fmt::format("{:.{}f}", value, decimals));
  return *this;
}

CsvWriter& CsvWriter::blanks(int count) {
  for (int cell = 0; cell < count; ++cell) add_cell("");
  return *this;
}

void CsvWriter::end_row() {
  out_ += '\n';
  row_is_empty_ = true;
}

void CsvWriter::add_cell(std::string_view cell) {
  if (!std::exchange(row_is_empty_, false)) out_ += ',';
  out_ += cell;
}

}  // namespace pellucid
