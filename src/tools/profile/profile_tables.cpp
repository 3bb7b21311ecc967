#include "tools/profile/profile_tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "profile/step_kinds.h"
#include "tools/render/quantities.h"

namespace pellucid {
namespace {

// With these, a table fits 100 columns.
constexpr size_t kWidestGroup = 28;
constexpr size_t kWidestNode = 25;
constexpr size_t kWidestNote = 100;
constexpr int kShareBarWidth = 10;

std::string operator_text(const std::string& op_type, const std::string& domain) {
  return domain.empty() ? op_type : domain + '.' + op_type;
}

/// A cell for each part, then one for their sum.
std::vector<std::string> summed_cells(std::vector<double> parts, double unit, int decimals) {
  const double scale = std::pow(10, decimals);
  for (double& part : parts) part = unit > 0 ? part / unit * scale : 0;
  std::vector<int64_t> rounded = round_keeping_sum(parts);
  rounded.push_back(std::accumulate(rounded.begin(), rounded.end(), int64_t{0}));
  std::vector<std::string> cells(rounded.size());
  std::ranges::transform(rounded, cells.begin(), [&](int64_t units) {
    return fmt::format("{:.{}f}", static_cast<double>(units) / scale, decimals);
  });
  return cells;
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

/// Empty for none.
std::string rate_text(double rate) { return rate > 0 ? fmt::format("{:.1f}", rate) : ""; }

std::string amount_text(double amount) {
  std::string text = amount > 0 ? scaled_text(amount, "") : "";
  std::erase(text, ' ');
  return text;
}

std::string percent_text(double share) {
  return share > 0 ? fmt::format("{:.0f}%", 100 * share) : "";
}

/// A row for the rest is only worth it for two or more.
size_t rows_shown(size_t rows, size_t most_rows) { return rows > most_rows + 1 ? most_rows : rows; }

std::string rest_text(size_t count, const std::string& noun) {
  return fmt::format("({} more {}s)", count, noun);
}

GroupProfile sum_of(std::span<const GroupProfile> groups, std::string name) {
  GroupProfile sum{.name = std::move(name)};
  for (const GroupProfile& group : groups) {
    sum.times.calls += group.times.calls;
    sum.times.first += group.times.first;
    sum.times.mean += group.times.mean;
    sum.flops += group.flops;
    sum.bytes += group.bytes;
    sum.least_time += group.least_time;
  }
  return sum;
}

/// Where shapes change, planning is a cost of every run.
void add_outside_rows(const Profile& profile, std::vector<GroupProfile>& groups) {
  Times rest = profile.outside_steps;
  rest.calls = 0;
  if (profile.has_traffic()) {
    for (const auto& [name, times] : {std::pair("(planning)", profile.planning),
                                      std::pair("(profiling new plans)", profile.describing)}) {
      groups.push_back({.name = name, .times = times});
      rest.first -= times.first;
      rest.mean -= times.mean;
    }
  }
  groups.push_back({.name = "(outside steps)", .times = rest});
}

/// The first two tensors that are more than a scalar.
std::string shapes_text(const std::vector<TensorInfo>& tensors) {
  std::string text;
  int shown = 0;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.shape.empty() && shown > 0) continue;
    if (shown++ == 2) return text + ", …";
    text += (text.empty() ? "" : ", ") + dimensions_text(tensor.shape);
  }
  return text;
}

void add_node_notes(Table& table, const NodeProfile& node, const Profile& profile,
                    bool uses_device) {
  const int64_t runs = profile.runs.calls;
  const StepInfo& step = node.step;
  std::string note = operator_text(listed_operator(step), step.domain);
  if (!step.kernel.empty()) note += fmt::format(" ({})", step.kernel);
  if (step.arithmetic) note += fmt::format(" in {}", name_of(*step.arithmetic));
  if (uses_device && step.provider == kCpuProvider) note += " on the CPU";
  if (step.source_nodes.size() > 1) note += fmt::format(", {} nodes", step.source_nodes.size());
  if (!step.outputs.empty()) {
    note += fmt::format("  {}{} → {}", profile.has_traffic() ? "at first " : "",
                        shapes_text(step.inputs), shapes_text(step.outputs));
  }
  if (node.times.calls != runs)
    note += fmt::format("  {} calls a run", calls_text(node.times.calls, runs));
  table.add_note("  " + shortened(printable(note), kWidestNote - 2));
  if (!step.attributes.empty())
    table.add_note("  " + shortened(printable(step.attributes), kWidestNote - 2));
  if (node.roofline && step.executed_flops != step.flops) {
    table.add_note(fmt::format("  executes {} at {:.1f} GFLOP/s",
                               scaled_text(static_cast<double>(step.executed_flops), "FLOP"),
                               node.roofline->executed_gflops));
  }
}

}  // namespace

std::string dimensions_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : "×", size);
  return shape.empty() ? "scalar" : text;
}

Table group_table(const Profile& profile, std::vector<GroupProfile> groups, const std::string& noun,
                  size_t most_rows) {
  for (GroupProfile& group : groups) {
    group.name = group.name.empty() ? "(none)" : operator_text(group.name, group.domain);
    if (group.is_estimate) group.name += " *";
  }
  const size_t shown = rows_shown(groups.size(), most_rows);
  if (shown < groups.size()) {
    groups[shown] =
        sum_of(std::span(groups).subspan(shown), rest_text(groups.size() - shown, noun));
    groups.resize(shown + 1);
  }
  const bool has_estimates = std::ranges::any_of(groups, &GroupProfile::is_estimate);
  add_outside_rows(profile, groups);

  std::vector<double> firsts;
  std::vector<double> means;
  for (const GroupProfile& group : groups) {
    firsts.push_back(group.times.first);
    means.push_back(group.times.mean);
  }
  const int decimals = millisecond_decimals(profile.runs.mean);
  const auto first_cells = summed_cells(firsts, 1e6, decimals);
  const auto mean_cells = summed_cells(means, 1e6, decimals);
  const auto share_cells = summed_cells(means, profile.runs.mean / 100, 1);
  const double largest = std::max(std::ranges::max(means), 1.0);

  const bool later = profile.has_later_runs();
  const bool judged = profile.limits.has_value();
  Table table({{.title = noun, .most_width = kWidestGroup},
               {"calls", Align::kRight},
               {"first ms", Align::kRight},
               {later ? "mean ms" : "", Align::kRight},
               {"share", Align::kRight},
               {"", Align::kLeft, Emphasis::kAccent},
               {judged ? "GFLOP/s" : "", Align::kRight},
               {judged ? "GB/s" : "", Align::kRight},
               {judged ? "limit" : "", Align::kRight}});
  const auto add = [&](const GroupProfile& group, size_t row, Emphasis emphasis) {
    const double per_time = judged && group.times.mean > 0 ? 1 / group.times.mean : 0;
    table.add_row(
        {group.name, group.times.calls > 0 ? calls_text(group.times.calls, profile.runs.calls) : "",
         first_cells[row], later ? mean_cells[row] : "", share_cells[row] + '%',
         row < means.size() ? bar(means[row] / largest, kShareBarWidth) : "",
         rate_text(group.flops * per_time), rate_text(group.bytes * per_time),
         percent_text(group.least_time * per_time)},
        emphasis);
  };
  for (size_t row = 0; row < groups.size(); ++row) {
    add(groups[row], row, row < shown ? Emphasis::kPlain : Emphasis::kFaint);
  }
  table.add_rule();
  add(sum_of(groups, "total"), groups.size(), Emphasis::kStrong);
  if (has_estimates)
    table.add_note("* An estimate: these share fused steps, by the cost of each operator.");
  return table;
}

Table node_table(const Profile& profile, size_t most_rows) {
  const std::vector<NodeProfile>& nodes = profile.nodes;
  const size_t shown = rows_shown(nodes.size(), most_rows);
  std::vector<double> means(std::min(shown + 1, nodes.size()));
  for (size_t i = 0; i < nodes.size(); ++i) means[std::min(i, shown)] += nodes[i].times.mean;
  const size_t first_outside = means.size();
  std::vector<GroupProfile> outside;
  add_outside_rows(profile, outside);
  for (const GroupProfile& row : outside) means.push_back(row.times.mean);
  const auto shares = summed_cells(means, profile.runs.mean / 100, 1);

  const bool uses_device = profile.uses_device();
  // Where samples differ, the work is a mean, and so is the time beside it.
  const bool shows_means = profile.has_traffic();
  const bool varies = !shows_means && profile.runs.calls > profile.first_runs + 1;
  const bool judged = profile.limits.has_value();
  Table table({{.title = "node", .most_width = judged ? kWidestNode : 2 * kWidestNode},
               {shows_means ? "mean ms" : "median ms", Align::kRight},
               {varies ? "spread" : "", Align::kRight},
               {"share", Align::kRight},
               {judged ? "FLOPs" : "", Align::kRight},
               {judged ? "bytes" : "", Align::kRight},
               {judged ? "GFLOP/s" : "", Align::kRight},
               {judged ? "GB/s" : "", Align::kRight},
               {judged ? "limit" : "", Align::kRight},
               {judged ? "bound" : ""}});
  const int decimals = millisecond_decimals(profile.runs.mean);
  const auto cells = [&](std::string name, const Times& times, size_t row) {
    const double time = shows_means ? times.mean : times.median;
    return std::vector{std::move(name), fmt::format("{:.{}f}", time / 1e6, decimals),
                       varies ? fmt::format("±{:.0f}%", 100 * times.spread()) : "",
                       shares[row] + '%'};
  };
  for (size_t row = 0; row < shown; ++row) {
    const auto& [step, times, roofline] = nodes[row];
    std::vector<std::string> line = cells(step.name, times, row);
    if (roofline) {
      line.insert(line.end(),
                  {amount_text(static_cast<double>(step.flops)),
                   amount_text(static_cast<double>(step.bytes)), rate_text(roofline->gflops),
                   rate_text(roofline->gbps), percent_text(roofline->efficiency),
                   roofline->bound == Bound::kCompute ? "compute" : roofline->level});
    }
    table.add_row(std::move(line));
    add_node_notes(table, nodes[row], profile, uses_device);
  }
  if (shown < nodes.size()) {
    table.add_row({rest_text(nodes.size() - shown, "node"), "", "", shares[shown] + '%'},
                  Emphasis::kFaint);
  }
  for (size_t i = 0; i < outside.size(); ++i) {
    table.add_row(cells(outside[i].name, outside[i].times, first_outside + i), Emphasis::kFaint);
  }
  table.add_rule();
  table.add_row(cells("total", profile.runs, means.size()), Emphasis::kStrong);
  return table;
}

}  // namespace pellucid
