#include "tools/doctor/remedy_report.h"

#include <cmath>

#include <fmt/core.h>

#include "tools/render/table.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr size_t kWidestVerdict = 40;

std::string interval_text(const Ratio& ratio) {
  if (!ratio.interval) return "";
  return fmt::format("{:.2f} to {:.2f}", ratio.interval->low, ratio.interval->high);
}

std::string error_text(const Remedy& remedy) {
  if (remedy.output_error != 0) return fmt::format("{:.2g}", remedy.output_error);
  return remedy.has_random_outputs ? "unknown: random" : "none";
}

std::string_view subject_of(const Remedy& remedy) {
  if (remedy.kind == Remedy::Kind::kCache) return "the start";
  return remedy.kind == Remedy::Kind::kBatch ? "each item" : "each run";
}

std::string verdict_of(const Remedy& remedy) {
  if (!remedy.speedup) return "not tried: " + remedy.obstacle;
  if (remedy.helps()) return fmt::format("helps {}", subject_of(remedy));
  if (!remedy.is_faster()) return remedy.is_measurably_faster() ? "saves too little" : "no help";
  return remedy.kind == Remedy::Kind::kQuantization ? "too inexact without a search"
                                                    : "changes the outputs too much";
}

Table remedy_table(std::span<const Remedy> remedies) {
  Table table({{"tried"},
               {"speed-up", Align::kRight},
               {"95% interval"},
               {"output error", Align::kRight},
               {.most_width = kWidestVerdict}});
  for (const Remedy& remedy : remedies) {
    std::vector<std::string> cells{remedy.title, "", "", "", verdict_of(remedy)};
    if (remedy.speedup) {
      cells[1] = fmt::format("{:.2f}", remedy.speedup->value);
      cells[2] = interval_text(*remedy.speedup);
      cells[3] = error_text(remedy);
    }
    table.add_row(std::move(cells), remedy.helps() ? Emphasis::kPlain : Emphasis::kFaint);
  }
  return table;
}

}  // namespace

std::string remedies_text(std::span<const Remedy> remedies, Palette palette) {
  if (remedies.empty()) return "";
  std::string text = '\n' + remedy_table(remedies).render(palette);
  for (const Remedy& remedy : remedies) {
    // A search may keep most of the gain within a smaller error.
    if (!remedy.helps() && !(remedy.is_faster() && remedy.kind == Remedy::Kind::kQuantization)) {
      continue;
    }
    text += '\n' + palette.paint(fmt::format("For {}:", remedy.title), Emphasis::kStrong) + '\n';
    if (!remedy.command.empty()) text += "  $ " + printable(remedy.command) + '\n';
    if (!remedy.python.empty()) text += "  >>> " + printable(remedy.python) + '\n';
  }
  return text;
}

void write_remedies(JsonWriter& json, std::span<const Remedy> remedies) {
  json.array(remedies, [&](const Remedy& remedy) {
    json.object([&] {
      json.key("kind").value(name_of(remedy.kind));
      json.key("title").value(remedy.title);
      json.key("helps").value(remedy.helps());
      if (remedy.speedup) {
        write_ratio(json.key("speedup"), *remedy.speedup);
        json.key("output_error").value(remedy.output_error);
        if (remedy.has_random_outputs) json.key("random_outputs").value(true);
      } else {
        json.key("not_tried").value(remedy.obstacle);
      }
      if (!remedy.command.empty()) json.key("command").value(remedy.command);
      if (!remedy.python.empty()) json.key("python").value(remedy.python);
    });
  });
}

std::vector<Finding> as_findings(std::span<const Remedy> remedies) {
  std::vector<Finding> findings;
  for (const Remedy& remedy : remedies) {
    if (!remedy.helps()) continue;
    const Ratio speedup = remedy.speedup.value();
    const std::string& line = remedy.python.empty() ? remedy.command : remedy.python;
    findings.push_back(
        {.title = fmt::format("With {}, {} is {:.2f} times as fast", remedy.title,
                              subject_of(remedy), speedup.value),
         .evidence = {fmt::format("Measured: {}, 95% sure. Error of the outputs: {}.",
                                  interval_text(speedup), error_text(remedy))},
         // A page names no folders.
         .remedy =
             remedy.kind == Remedy::Kind::kQuantization ? "`pellucid quantize`" : '`' + line + '`',
         .at_stake = std::llround(remedy.time_before * (1 - 1 / speedup.value))});
  }
  return findings;
}

}  // namespace pellucid
