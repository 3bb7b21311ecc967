#include "tools/profile/profile_report.h"

#include <algorithm>
#include <functional>
#include <vector>

#include <fmt/core.h>

#include "core/tensor/element_types.h"
#include "tools/generate/generation_report.h"
#include "tools/profile/profile_tables.h"
#include "tools/render/quantities.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr size_t kMostPhases = 5;
constexpr size_t kMostTensors = 5;
constexpr size_t kWidestName = 48;
constexpr size_t kWidestDetail = 38;
constexpr int kBarWidth = 20;

std::string bytes_text(size_t bytes) { return scaled_text(static_cast<double>(bytes), "B"); }

std::string limits_text(const MachineLimits& limits) {
  std::string text = fmt::format("{:.0f} GFLOP/s", limits.gflops);
  if (!limits.narrow_gflops.empty()) text += " in float32";
  for (const auto& [arithmetic, gflops] : limits.narrow_gflops) {
    text += fmt::format(", {:.0f} in {}", gflops, name_of(arithmetic));
  }
  for (const MemoryLevel& level : limits.levels) {
    text += fmt::format(", {} {:.0f} GB/s", level.name, level.gbps);
  }
  return text;
}

void add_limits_and_trace(Table& table, const Profile& profile) {
  if (profile.limits) table.add_row({"limits", limits_text(*profile.limits)});
  if (profile.trace) table.add_row({"trace", *profile.trace});
}

Table heading_table(const Profile& profile) {
  Table table =
      profile.setup ? setup_table(*profile.setup) : Table({{.emphasis = Emphasis::kFaint}, {}});
  if (!profile.setup) {
    for (const std::string& source : profile.sources) table.add_row({"trace", source});
  }
  table.add_row(
      {"runs",
       fmt::format(
           "{}{}{}", profile.runs.calls,
           profile.has_later_runs() ? "; means, medians and shares leave out the first" : "",
           profile.has_later_runs() && profile.first_runs > 1 ? " of each trace" : "")});
  add_limits_and_trace(table, profile);
  return table;
}

/// The longest phases, in the order in which they happen.
Table load_table(const std::vector<LoadTime>& phases) {
  std::vector<Tick> longest_first(phases.size());
  std::ranges::transform(phases, longest_first.begin(), &LoadTime::duration);
  std::ranges::sort(longest_first, std::greater());
  const Tick least = phases.size() > kMostPhases + 1 ? longest_first[kMostPhases - 1] : 0;

  std::vector<LoadTime> rows;
  LoadTime rest;
  for (const LoadTime& phase : phases) {
    if (phase.duration >= least) {
      rows.push_back(phase);
    } else {
      rest.duration += phase.duration;
    }
  }
  const size_t shown = rows.size();
  rest.name = fmt::format("({})", counted(std::ssize(phases) - std::ssize(rows), "more phase"));
  if (shown < phases.size()) rows.push_back(rest);

  const auto milliseconds = [](Tick time) {
    return fmt::format("{:.3f}", static_cast<double>(time) / 1e6);
  };
  const auto longest = static_cast<double>(std::max<Tick>(longest_first.front(), 1));
  Table table({{.title = "loading", .most_width = kWidestName},
               {"ms", Align::kRight},
               {"", Align::kLeft, Emphasis::kAccent}});
  Tick total = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto& [name, duration] = rows[row];
    total += duration;
    table.add_row(
        {name, milliseconds(duration), bar(static_cast<double>(duration) / longest, kBarWidth)},
        row < shown ? Emphasis::kPlain : Emphasis::kFaint);
  }
  table.add_rule();
  table.add_row({"total", milliseconds(total)}, Emphasis::kStrong);
  return table;
}

Table memory_table(const Profile& profile, const MemoryUse& memory) {
  const std::vector<LiveTensor>& alive = memory.alive_at_peak;
  const size_t shown = alive.size() > kMostTensors + 1 ? kMostTensors : alive.size();
  Table table({{.title = "alive at the peak", .most_width = kWidestName},
               {"size", Align::kRight},
               {.emphasis = Emphasis::kFaint, .most_width = kWidestDetail}});
  size_t rest = memory.peak_bytes;
  for (size_t row = 0; row < shown; ++row) {
    const auto& [name, type, shape, bytes] = alive[row];
    rest -= bytes;
    table.add_row({name, bytes_text(bytes),
                   type == ElementType::kUndefined
                       ? ""
                       : fmt::format("{} {}", name_of(type), dimensions_text(shape))});
  }
  if (shown < alive.size()) {
    table.add_row({fmt::format("({} more tensors)", alive.size() - shown), bytes_text(rest)},
                  Emphasis::kFaint);
  }
  table.add_rule();
  const StepInfo& step = profile.nodes[profile.typical_run.steps[memory.peak_step].node].step;
  table.add_row({"peak", bytes_text(memory.peak_bytes),
                 "in " + shortened(printable(step.name), kWidestDetail - 3)},
                Emphasis::kStrong);
  if (memory.highest_peak_bytes > memory.peak_bytes) {
    table.add_row({"highest peak of any run", bytes_text(memory.highest_peak_bytes)});
  }
  table.add_row({"weights, besides", bytes_text(memory.weight_bytes)});
  return table;
}

std::string tables_text(const Profile& profile, const ProfileView& view, Palette palette) {
  std::string text;
  const auto add = [&](const Table& table) { text += '\n' + table.render(palette); };
  const auto rows = static_cast<size_t>(view.most_rows);
  if (view.grouping == Grouping::kModule) {
    add(group_table(profile, profile.modules(view.module_depth), "module", rows));
  }
  if (!view.grouping || view.grouping == Grouping::kOperator) {
    add(group_table(profile, profile.operators(), "operator", rows));
  }
  if (!view.grouping && profile.has_narrow_steps()) {
    add(group_table(profile, profile.precisions(), "precision", kArithmeticNames.size()));
  }
  if (!view.grouping || view.grouping == Grouping::kNode) add(node_table(profile, rows));
  if (!view.grouping && !profile.load.empty()) add(load_table(profile.load));
  if (!view.grouping && profile.memory) add(memory_table(profile, *profile.memory));
  return text;
}

std::string warnings_text(const Profile& profile) {
  std::string text = profile.warnings.empty() ? "" : "\n";
  for (const std::string& warning : profile.warnings)
    text += "warning: " + printable(warning) + '\n';
  return text;
}

}  // namespace

std::string profile_text(const Profile& profile, const ProfileView& view, Palette palette) {
  return heading_table(profile).render(palette) + tables_text(profile, view, palette) +
         warnings_text(profile);
}

std::string profile_text(const GenerationProfile& profile, const ProfileView& view,
                         Palette palette) {
  const Profile& prompt = profile.prompt;
  Table heading = setup_table(*prompt.setup);
  add_generation_rows(heading, profile.speed, *prompt.setup);
  heading.add_row({"runs", fmt::format("{} of the prompt; the tables keep each phase's first apart",
                                       prompt.runs.calls)});
  add_limits_and_trace(heading, prompt);
  std::string text = heading.render(palette) + '\n' + speed_table(profile.speed).render(palette);
  for (const GenerationPhase phase : kGenerationPhases) {
    text += phase_title(phase, profile.speed.length, palette) +
            tables_text(profile.of(phase), view, palette);
  }
  return text + warnings_text(prompt);
}

}  // namespace pellucid
