#include "tools/profile/comparison_report.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "core/json_writer.h"
#include "tools/render/table.h"

namespace pellucid {
namespace {

using Side = ProfileComparison::Side;

constexpr size_t kWidestComparedName = 44;
constexpr int kChangeBarWidth = 12;

/// Microseconds at least, and finer where the longer run would have fewer than three digits.
int decimals_for(const ProfileComparison& comparison) {
  const double run = std::max({comparison.baseline.runs.mean, comparison.subject.runs.mean, 1.0});
  return std::clamp(8 - static_cast<int>(std::log10(run)), 3, 6);
}

std::string ratio_text(const CostChange& row) {
  if (!row.baseline) return "new";
  if (!row.subject) return "gone";
  if (row.baseline->nanoseconds <= 0 || row.subject->nanoseconds < 0) return "";
  return fmt::format("{:.2f}×", row.subject->nanoseconds / row.baseline->nanoseconds);
}

std::string calls_text(const CostChange& row) {
  const auto text = [](const std::optional<RunCost>& cost) {
    return fmt::format("{:.10g}", std::round(cost.value_or(RunCost{}).calls * 100) / 100);
  };
  const std::string before = text(row.baseline);
  const std::string after = text(row.subject);
  return before == after ? after : before + " → " + after;
}

CostChange sum_of(std::span<const CostChange> rows) {
  CostChange sum;
  for (const CostChange& row : rows) {
    for (const auto side : {&CostChange::baseline, &CostChange::subject}) {
      if (!(row.*side)) continue;
      const RunCost before = (sum.*side).value_or(RunCost{});
      sum.*side =
          RunCost{before.nanoseconds + (row.*side)->nanoseconds, before.calls + (row.*side)->calls};
    }
  }
  return sum;
}

Table side_table(const ProfileComparison& comparison) {
  const int decimals = decimals_for(comparison);
  Table table({{.emphasis = Emphasis::kFaint}, {}, {}});
  const auto add = [&](std::string title, const Side& side) {
    std::string source = side.sources.empty() ? "" : side.sources.front();
    if (side.sources.size() > 1) source += fmt::format(" and {} more", side.sources.size() - 1);
    std::string runs = counted(side.runs.calls, "run");
    if (side.has_later_runs) {
      runs += fmt::format(", median {:.{}f} ms ±{:.1f}%", side.runs.median / 1e6, decimals,
                          100 * side.runs.spread());
    }
    table.add_row({std::move(title), std::move(source), std::move(runs)});
  };
  add("baseline", comparison.baseline);
  add("subject", comparison.subject);
  return table;
}

Table change_table(const ProfileComparison& comparison, std::span<const CostChange> rows,
                   const std::string& noun, size_t most_rows) {
  const int decimals = decimals_for(comparison);
  const auto milliseconds = [&](const std::optional<RunCost>& cost) {
    return cost ? fmt::format("{:.{}f}", cost->nanoseconds / 1e6, decimals) : "";
  };
  Table table({{.title = noun, .most_width = kWidestComparedName},
               {"calls", Align::kRight},
               {"baseline ms", Align::kRight},
               {"subject ms", Align::kRight},
               {"change ms", Align::kRight},
               {"ratio", Align::kRight},
               {"", Align::kLeft, Emphasis::kAccent}});
  const auto add = [&](std::string label, std::string calls, const CostChange& row,
                       Emphasis emphasis, std::string picture = "") {
    table.add_row({std::move(label), std::move(calls), milliseconds(row.baseline),
                   milliseconds(row.subject), fmt::format("{:+.{}f}", row.change() / 1e6, decimals),
                   ratio_text(row), std::move(picture)},
                  emphasis);
  };

  const size_t shown = rows.size() > most_rows + 1 ? most_rows : rows.size();
  for (const CostChange& row : rows.first(shown)) {
    const std::string name = row.domain.empty() ? row.name : row.domain + '.' + row.name;
    const double share = std::abs(row.change()) / std::max(std::abs(rows[0].change()), 1.0);
    add(name.empty() ? "(no scope)" : name, calls_text(row), row, Emphasis::kPlain,
        bar(share, kChangeBarWidth));
  }
  if (shown < rows.size()) {
    const CostChange rest = sum_of(rows.subspan(shown));
    add(fmt::format("({} more)", rows.size() - shown), calls_text(rest), rest, Emphasis::kFaint);
  }
  add("(outside steps)", "", comparison.outside_steps, Emphasis::kFaint);
  table.add_rule();
  add("total", calls_text(sum_of(rows)),
      {"", "", RunCost{comparison.baseline.runs.mean}, RunCost{comparison.subject.runs.mean}},
      Emphasis::kStrong);
  return table;
}

void write_side(JsonWriter& json, const Side& side) {
  json.object([&] {
    json.key("sources").array(side.sources);
    json.key("runs").value(side.runs.calls);
    json.key("mean_us").thousandths(std::llround(side.runs.mean));
    json.key("median_us").thousandths(std::llround(side.runs.median));
  });
}

void write_cost(JsonWriter& json, const std::optional<RunCost>& cost) {
  if (!cost) return json.null();
  json.object([&] {
    json.key("calls_per_run").value(cost->calls);
    json.key("mean_us").thousandths(std::llround(cost->nanoseconds));
  });
}

void write_change(JsonWriter& json, const CostChange& row) {
  write_cost(json.key("baseline"), row.baseline);
  write_cost(json.key("subject"), row.subject);
  json.key("change_us").thousandths(std::llround(row.change()));
}

void write_changes(JsonWriter& json, const std::vector<CostChange>& rows, std::string_view key) {
  json.array(rows, [&](const CostChange& row) {
    json.object([&] {
      json.key(key).value(row.name);
      if (key == "op") json.key("domain").value(row.domain);
      write_change(json, row);
    });
  });
}

}  // namespace

std::string comparison_text(const ProfileComparison& comparison, Grouping grouping, Palette palette,
                            size_t most_rows) {
  const Table changes = grouping == Grouping::kOperator
                            ? change_table(comparison, comparison.operators, "operator", most_rows)
                        : grouping == Grouping::kNode
                            ? change_table(comparison, comparison.nodes, "node", most_rows)
                            : change_table(comparison, comparison.modules, "module", most_rows);
  std::string text = side_table(comparison).render(palette) + '\n' + changes.render(palette);
  if (!comparison.warnings.empty()) text += '\n';
  for (const std::string& warning : comparison.warnings) {
    text.append("warning: ").append(printable(warning)) += '\n';
  }
  return text;
}

std::string comparison_json(const ProfileComparison& comparison) {
  std::string text;
  JsonWriter json(text, 2);
  json.object([&] {
    write_side(json.key("baseline"), comparison.baseline);
    write_side(json.key("subject"), comparison.subject);
    json.key("warnings").array(comparison.warnings);
    json.key("change_us")
        .thousandths(std::llround(comparison.subject.runs.mean - comparison.baseline.runs.mean));
    json.key("outside_steps").object([&] { write_change(json, comparison.outside_steps); });
    write_changes(json.key("ops"), comparison.operators, "op");
    write_changes(json.key("modules"), comparison.modules, "module");
    write_changes(json.key("nodes"), comparison.nodes, "name");
  });
  return text + '\n';
}

}  // namespace pellucid
