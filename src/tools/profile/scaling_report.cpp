#include "tools/profile/scaling_report.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/core.h>

#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr int kExplainedThreads = 16;
constexpr size_t kWidestStep = 40;

std::string speedup_text(double speedup) { return fmt::format("{:.2f}", speedup); }

Table speedup_table(const Scaling& scaling) {
  Table table({{"threads", Align::kRight},
               {"measured time", Align::kRight},
               {"measured speed-up", Align::kRight},
               {"predicted speed-up", Align::kRight},
               {"predicted to lose most"}});
  for (const ThreadScaling& count : scaling.counts) {
    table.add_row({std::to_string(count.threads),
                   count.measured_time ? duration_text(std::llround(*count.measured_time)) : "",
                   count.measured_speedup ? speedup_text(*count.measured_speedup) : "",
                   count.threads > 1 ? speedup_text(count.predicted_speedup) : "",
                   count.steps.empty()
                       ? ""
                       : shortened(printable(count.steps.front().step.name), kWidestStep)});
  }
  table.add_note("A prediction is no measurement. It shares out the times of each step's tasks,");
  table.add_note("and knows nothing of memory bandwidth, caches between cores or falling clocks.");
  return table;
}

Table limiting_table(const ThreadScaling& count, int most_rows) {
  Table table(
      {{.title = fmt::format("predicted at {} threads", count.threads), .most_width = kWidestStep},
       {.title = "kernel", .emphasis = Emphasis::kFaint},
       {"loops", Align::kRight},
       {"tasks", Align::kRight},
       {"1 thread µs", Align::kRight},
       {"µs", Align::kRight},
       {"speed-up", Align::kRight},
       {"lost µs", Align::kRight}});
  const auto add = [&](std::vector<std::string> cells, const StepScaling& step, Emphasis emphasis) {
    const auto text = [](double time) { return fmt::format("{:.1f}", time / 1e3); };
    cells.resize(4);
    cells.insert(cells.end(),
                 {text(step.alone), text(step.predicted),
                  speedup_text(step.alone / std::max(step.predicted, 1.0)), text(step.lost)});
    table.add_row(std::move(cells), emphasis);
  };
  StepScaling all;
  for (const StepScaling& step : count.steps) {
    all.alone += step.alone;
    all.predicted += step.predicted;
    all.lost += step.lost;
  }
  for (const StepScaling& step : count.steps | std::views::take(most_rows)) {
    add({step.step.name, step.step.kernel, std::to_string(step.loops), std::to_string(step.tasks)},
        step, Emphasis::kPlain);
  }
  table.add_rule();
  add({"all " + counted(std::ssize(count.steps), "step")}, all, Emphasis::kStrong);
  return table;
}

void write_step(JsonWriter& json, const StepScaling& step) {
  json.key("name").value(step.step.name);
  json.key("op").value(step.step.op_type);
  json.key("kernel").value(step.step.kernel);
  json.key("loops").value(step.loops);
  json.key("tasks").value(step.tasks);
  json.key("one_thread_us").thousandths(std::llround(step.alone));
  json.key("predicted_us").thousandths(std::llround(step.predicted));
  json.key("lost_us").thousandths(std::llround(step.lost));
}

void write_count(JsonWriter& json, const ThreadScaling& count) {
  json.key("threads").value(count.threads);
  if (count.measured_time) json.key("measured_us").thousandths(std::llround(*count.measured_time));
  if (count.measured_speedup) json.key("measured_speedup").value(*count.measured_speedup);
  json.key("predicted_speedup").value(count.predicted_speedup);
  json.key("steps").array(
      count.steps, [&](const StepScaling& step) { json.object([&] { write_step(json, step); }); });
}

}  // namespace

std::string scaling_text(const Scaling& scaling, int most_rows, Palette palette) {
  const auto explained =
      std::ranges::find(scaling.counts, kExplainedThreads, &ThreadScaling::threads);
  return setup_table(scaling.setup).render(palette) + '\n' +
         speedup_table(scaling).render(palette) + '\n' +
         limiting_table(*explained, most_rows).render(palette);
}

std::string scaling_json(const Scaling& scaling) {
  std::string text;
  JsonWriter json(text, 4);
  json.object([&] {
    write_setup(json, scaling.setup);
    json.key("scaling").array(scaling.counts, [&](const ThreadScaling& count) {
      json.object([&] { write_count(json, count); });
    });
  });
  return text + '\n';
}

}  // namespace pellucid
