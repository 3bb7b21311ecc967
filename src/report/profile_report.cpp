#include "report/profile_report.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "report/setup_report.h"
#include "report/table.h"

namespace pellucid {
namespace {

constexpr size_t kWidestName = 44;

struct Row {
  std::vector<std::string> labels;
  Timing timing;
};

std::string operator_text(const std::string& op_type, const std::string& domain) {
  return domain.empty() ? op_type : domain + '.' + op_type;
}

std::vector<Row> step_rows(const Totals& totals, Grouping grouping) {
  std::vector<Row> rows;
  if (grouping == Grouping::kOperator) {
    for (const auto& [op_type, domain, timing] : totals.operators()) {
      rows.push_back({{operator_text(op_type, domain)}, timing});
    }
  } else {
    for (const auto& [step, timing] : totals.nodes) {
      rows.push_back({{step.name, operator_text(step.op_type, step.domain), step.kernel}, timing});
    }
  }
  return rows;
}

/// A cell for each part, then one for their sum.
std::vector<std::string> summed_cells(std::vector<double> parts, int decimals) {
  const double scale = std::pow(10, decimals);
  for (double& part : parts) part *= scale;
  std::vector<int64_t> rounded = round_keeping_sum(parts);
  rounded.push_back(std::accumulate(rounded.begin(), rounded.end(), int64_t{0}));
  std::vector<std::string> cells(rounded.size());
  std::ranges::transform(rounded, cells.begin(), [&](int64_t units) {
    return fmt::format("{:.{}f}", static_cast<double>(units) / scale, decimals);
  });
  return cells;
}

std::vector<double> quotients(const std::vector<Row>& rows, Tick Timing::* part, double divisor) {
  std::vector<double> values(rows.size());
  std::ranges::transform(rows, values.begin(), [&](const Row& row) {
    return divisor > 0 ? static_cast<double>(row.timing.*part) / divisor : 0;
  });
  return values;
}

/// Microseconds at least, and finer where the whole run would have fewer than three digits.
int millisecond_decimals(double run_nanoseconds) {
  return std::clamp(8 - static_cast<int>(std::log10(std::max(run_nanoseconds, 1.0))), 3, 6);
}

/// Calls in one run: a mean, since branches and loops need not repeat themselves.
std::string calls_text(int64_t calls, int64_t runs) {
  if (calls % runs == 0) return std::to_string(calls / runs);
  return fmt::format("{:.2f}", static_cast<double>(calls) / static_cast<double>(runs));
}

std::vector<Column> label_columns(Grouping grouping) {
  const Column operator_column{.title = "operator", .most_width = kWidestName};
  if (grouping == Grouping::kOperator) return {operator_column};
  return {{.title = "node", .most_width = kWidestName},
          operator_column,
          {.title = "kernel", .emphasis = Emphasis::kFaint}};
}

Table profile_table(const Totals& totals, Grouping grouping) {
  std::vector<Row> rows = step_rows(totals, grouping);
  const size_t steps = rows.size();
  int64_t calls = 0;
  for (const Row& row : rows) calls += row.timing.calls;
  rows.push_back({{"(outside steps)"}, totals.outside_steps()});

  // Shares are of the later runs, where there are any.
  const int64_t runs = totals.runs.calls;
  const auto typical = runs > 1 ? &Timing::later : &Timing::first;
  const auto typical_runs = static_cast<double>(std::max<int64_t>(runs - 1, 1));
  const auto typical_time = static_cast<double>(totals.runs.*typical);
  const int decimals = millisecond_decimals(typical_time / typical_runs);
  const auto firsts = summed_cells(quotients(rows, &Timing::first, 1e6), decimals);
  const auto means = summed_cells(quotients(rows, &Timing::later, 1e6 * typical_runs), decimals);
  const auto percents = quotients(rows, typical, typical_time / 100);
  const auto shares = summed_cells(percents, 1);
  const double largest = std::max(*std::ranges::max_element(percents), 1e-9);
  const int bar_width = grouping == Grouping::kOperator ? 24 : 10;

  std::vector<Column> columns = label_columns(grouping);
  const size_t labels = columns.size();
  columns.insert(columns.end(), {{"calls", Align::kRight},
                                 {"first ms", Align::kRight},
                                 {runs > 1 ? "mean ms" : "", Align::kRight},
                                 {"share", Align::kRight},
                                 {"", Align::kLeft, Emphasis::kAccent}});
  Table table(std::move(columns));
  const auto cells = [&](std::vector<std::string> row, std::string calls_cell, size_t index) {
    row.resize(labels);
    row.insert(row.end(), {std::move(calls_cell), firsts[index], runs > 1 ? means[index] : "",
                           shares[index] + '%',
                           index < rows.size() ? bar(percents[index] / largest, bar_width) : ""});
    return row;
  };
  for (size_t index = 0; index < steps; ++index) {
    table.add_row(cells(rows[index].labels, calls_text(rows[index].timing.calls, runs), index));
  }
  table.add_row(cells(rows[steps].labels, "", steps), Emphasis::kFaint);
  table.add_rule();
  table.add_row(cells({"total"}, calls_text(calls, runs), steps + 1), Emphasis::kStrong);
  return table;
}

void write_timing(JsonWriter& json, const Timing& timing, int64_t runs) {
  json.key("total_us").thousandths(timing.total());
  json.key("first_us").thousandths(timing.first);
  if (runs > 1) {
    json.key("mean_us").thousandths(timing.later / (runs - 1));
  } else {
    json.key("mean_us").null();
  }
}

}  // namespace

std::string profile_text(const ProfileResult& result, Grouping grouping, Palette palette) {
  const int64_t runs = result.totals.runs.calls;
  Table heading = setup_table(result.setup);
  heading.add_row(
      {"runs", runs > 1 ? fmt::format("{}; mean and share leave out the first", runs) : "1"});
  if (result.trace) heading.add_row({"trace", *result.trace});
  return heading.render(palette) + '\n' + profile_table(result.totals, grouping).render(palette);
}

std::string profile_json(const ProfileResult& result) {
  const Totals& totals = result.totals;
  const int64_t runs = totals.runs.calls;
  std::string text;
  JsonWriter json(text, 2);
  const auto write_row = [&](const std::string& op, const std::string& domain, Timing timing) {
    json.key("op").value(op);
    json.key("domain").value(domain);
    json.key("calls").value(timing.calls);
    write_timing(json, timing, runs);
  };
  json.object([&] {
    write_setup(json, result.setup);
    if (result.trace) json.key("trace").value(*result.trace);
    json.key("runs").value(runs);
    write_timing(json, totals.runs, runs);
    json.key("outside_steps").object([&] { write_timing(json, totals.outside_steps(), runs); });
    json.key("ops").array(totals.operators(), [&](const OperatorTotal& row) {
      json.object([&] { write_row(row.op_type, row.domain, row.timing); });
    });
    json.key("nodes").array(totals.nodes, [&](const NodeTotal& row) {
      json.object([&] {
        json.key("name").value(row.step.name);
        write_row(row.step.op_type, row.step.domain, row.timing);
        json.key("node_index").value(row.step.node_index);
        json.key("kernel").value(row.step.kernel);
        json.key("flops").value(row.step.flops);
        json.key("source_nodes").array(row.step.source_nodes);
      });
    });
  });
  return text + '\n';
}

}  // namespace pellucid
