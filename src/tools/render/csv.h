#pragma once

#include <string>
#include <string_view>

namespace pellucid {

/// Builds CSV as RFC 4180 has it, with line feeds.
class CsvWriter {
 public:
  /// Made printable. An apostrophe goes before whatever a spreadsheet would take for a formula.
  CsvWriter& text(std::string_view value);
  CsvWriter& number(double value, int decimals = 0);
  CsvWriter& blanks(int count);
  void end_row();

  const std::string& result() const { return out_; }

 private:
  void add_cell(std::string_view cell);

  std::string out_;
  bool row_is_empty_ = true;
};

}  // namespace pellucid
