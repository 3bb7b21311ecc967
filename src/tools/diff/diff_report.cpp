#include "tools/diff/diff_report.h"

#include <array>

#include <fmt/core.h>

#include "core/tensor/shape.h"
#include "tools/diff/change_summary.h"
#include "tools/diff/folded_changes.h"
#include "tools/render/html.h"
#include "tools/render/quantities.h"
#include "tools/render/table.h"
#include "tools/show/text_plot.h"

namespace pellucid {
namespace {

constexpr std::array<const char*, 4> kWeightTitles = {"changed weight", "type", "elements changed",
                                                      "largest difference"};

std::string exact_plot(const Model& model) {
  return text_plot(model, {.indent = false, .exact = true});
}

std::vector<std::string> weight_cells(const ChangedWeight& weight) {
  std::vector<std::string> cells = {
      weight.name, std::string(name_of(weight.type)) + to_string(weight.shape), "some", ""};
  if (weight.changed) {
    cells[2] = grouped_text(*weight.changed) + " of " + grouped_text(element_count(weight.shape));
    cells[3] = fmt::format("{:.3g}", weight.largest_difference);
  }
  return cells;
}

std::string summary_of(const ModelComparison& comparison, const std::vector<DiffBlock>& blocks) {
  std::string text = changes_summary(blocks);
  if (!comparison.changed_weights.empty()) {
    text += "; " + counted(std::ssize(comparison.changed_weights), "weight") + " changed";
  }
  if (comparison.renamed_values > 0) {
    text +=
        "; " + counted(comparison.renamed_values, "value") + " renamed to match the first model";
  }
  return text;
}

std::string summary_text(const SummaryTable& rows, Palette palette) {
  std::vector<Column> columns;
  for (const std::string& title : rows.front()) {
    columns.push_back({title, columns.empty() || title == "nodes" ? Align::kLeft : Align::kRight});
  }
  Table table(std::move(columns));
  for (const auto& row : std::span(rows).subspan(1)) table.add_row(row);
  return table.render(palette);
}

std::string table_html(const SummaryTable& rows, std::string_view kind) {
  std::string html = fmt::format("<div class=\"{}\"><table>\n", kind);
  for (const auto& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) {
      html +=
          fmt::format("<{0}>{1}</{0}>", &row == &rows.front() ? "th" : "td", html_escaped(cell));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace

std::string comparison_text(const ModelComparison& comparison, const std::string& first_name,
                            const std::string& second_name, Detail detail, Palette palette) {
  const std::string first = exact_plot(comparison.first);
  const std::string second = exact_plot(comparison.second);
  const std::vector<DiffBlock> blocks = diff_lines(first, second);
  std::string text = palette.paint("--- " + printable(first_name), Emphasis::kStrong) + '\n' +
                     palette.paint("+++ " + printable(second_name), Emphasis::kStrong) + '\n';
  const std::vector<SummaryTable> tables = summary_tables(comparison);
  for (const SummaryTable& table : tables) text += '\n' + summary_text(table, palette);
  if (first != second) {
    text += tables.empty() ? "" : "\n";
    text += detail == Detail::kAll ? changes_text(marked_changes(blocks), palette)
                                   : folded_changes_text(first, second, palette);
    text += '\n';
  }
  if (!comparison.changed_weights.empty()) {
    Table table({{kWeightTitles[0]},
                 {kWeightTitles[1]},
                 {kWeightTitles[2], Align::kRight},
                 {kWeightTitles[3], Align::kRight}});
    for (const ChangedWeight& weight : comparison.changed_weights) {
      table.add_row(weight_cells(weight));
    }
    text += table.render(palette) + '\n';
  }
  return text + summary_of(comparison, blocks) + '\n';
}

std::string comparison_html(const ModelComparison& comparison, const HtmlDiffOptions& options) {
  const std::string first = exact_plot(comparison.first);
  const std::string second = exact_plot(comparison.second);
  const std::vector<DiffBlock> blocks = diff_lines(first, second);
  std::string summary = "<p>" + summary_of(comparison, blocks) + "</p>\n";
  for (const SummaryTable& table : summary_tables(comparison))
    summary += table_html(table, "summary");
  if (!comparison.changed_weights.empty()) {
    SummaryTable weights{{kWeightTitles.begin(), kWeightTitles.end()}};
    for (const ChangedWeight& each : comparison.changed_weights)
      weights.push_back(weight_cells(each));
    summary += table_html(weights, "weights");
  }
  return html_diff(blocks, summary, options);
}

}  // namespace pellucid
