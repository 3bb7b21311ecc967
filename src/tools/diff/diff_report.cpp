#include "tools/diff/diff_report.h"

#include <array>

#include <fmt/core.h>

#include "core/tensor/shape.h"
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

}  // namespace

std::string comparison_text(const ModelComparison& comparison, const std::string& first_name,
                            const std::string& second_name, Palette palette) {
  const std::string first = exact_plot(comparison.first);
  const std::string second = exact_plot(comparison.second);
  const std::vector<DiffBlock> blocks = diff_lines(first, second);
  std::string text = palette.paint("--- " + printable(first_name), Emphasis::kStrong) + '\n' +
                     palette.paint("+++ " + printable(second_name), Emphasis::kStrong) + '\n';
  if (first != second) text += changes_text(blocks, palette) + '\n';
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
  if (!comparison.changed_weights.empty()) {
    summary += "<div class=\"weights\"><table>\n<tr>";
    for (const char* title : kWeightTitles) summary += fmt::format("<th>{}</th>", title);
    for (const ChangedWeight& weight : comparison.changed_weights) {
      summary += "</tr>\n<tr>";
      for (const std::string& cell : weight_cells(weight)) {
        summary += "<td>" + html_escaped(cell) + "</td>";
      }
    }
    summary += "</tr>\n</table></div>\n";
  }
  return html_diff(blocks, summary, options);
}

}  // namespace pellucid
