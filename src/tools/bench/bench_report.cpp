#include "tools/bench/bench_report.h"

#include <cmath>

#include <fmt/core.h>

#include "tools/generate/generation_report.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr size_t kMostNameWidth = 40;

Tick ticks(double nanoseconds) { return std::llround(nanoseconds); }

std::string memory_text(std::optional<size_t> bytes) {
  return bytes ? fmt::format("{:.1f} MiB", static_cast<double>(*bytes) / (1 << 20)) : "unknown";
}

std::string times_text(const BenchResult& result, Palette palette) {
  std::vector<Column> columns = {{.title = "model", .most_width = kMostNameWidth}};
  for (const char* title :
       {"median", "mean", "deviation", "minimum", "p90", "runs", "load", "peak memory"}) {
    columns.push_back({title, Align::kRight});
  }
  Table table(std::move(columns));
  for (const auto& [setup, peak_memory, timing] : result.models) {
    const Statistics& times = timing.statistics;
    std::vector<std::string> cells = {setup.model};
    for (const double time :
         {times.median, times.mean, times.deviation, times.minimum, times.p90}) {
      cells.push_back(duration_text(ticks(time)));
    }
    cells.insert(cells.end(), {std::to_string(int64_t{timing.runs_per_round} * result.rounds),
                               duration_text(setup.load_time), memory_text(peak_memory)});
    table.add_row(std::move(cells));
  }
  return table.render(palette);
}

std::string latencies_text(const ClientBenchResult& result, Palette palette) {
  std::vector<Column> columns = {{.title = "model", .most_width = kMostNameWidth}};
  for (const char* title : {"runs a second", "p50", "p90", "p99", "slowest", "runs"}) {
    columns.push_back({title, Align::kRight});
  }
  Table table(std::move(columns));
  for (const ClientBench& model : result.models) {
    std::vector<std::string> cells = {model.setup.model,
                                      fmt::format("{:.1f}", model.runs_per_second)};
    for (const double time : {model.p50, model.p90, model.p99, model.slowest}) {
      cells.push_back(duration_text(ticks(time)));
    }
    cells.push_back(std::to_string(model.runs));
    table.add_row(std::move(cells));
  }
  return table.render(palette);
}

Table ratio_table(std::vector<Column> columns) {
  columns.insert(columns.end(), {{"time / first", Align::kRight}, {"95% interval"}, {""}});
  return Table(std::move(columns));
}

void add_ratio_row(Table& table, std::vector<std::string> cells, const Ratio& ratio) {
  cells.push_back(fmt::format("{:#.4g}", ratio.value));
  if (ratio.interval) {
    const char* verdict = ratio.value < 1 ? "faster" : "slower";
    cells.push_back(fmt::format("{:#.4g} to {:#.4g}", ratio.interval->low, ratio.interval->high));
    cells.emplace_back(ratio.is_within_noise() ? "within the noise" : verdict);
  } else {
    cells.insert(cells.end(), {"none", "too few rounds to tell"});
  }
  table.add_row(std::move(cells));
}

std::string ratios_text(const BenchResult& result, Palette palette) {
  Table table = ratio_table({{.title = "model", .most_width = kMostNameWidth}});
  for (const ModelBench& model : result.models) {
    if (model.timing.ratio) add_ratio_row(table, {model.setup.model}, *model.timing.ratio);
  }
  return table.render(palette);
}

std::string ratios_text(const ClientBenchResult& result, Palette palette) {
  Table table = ratio_table({{.title = "model", .most_width = kMostNameWidth}});
  for (const ClientBench& model : result.models) {
    if (model.ratio) add_ratio_row(table, {model.setup.model}, *model.ratio);
  }
  return table.render(palette);
}

std::string ratios_text(const GenerationBenchResult& result, Palette palette) {
  Table table = ratio_table({{.title = "model", .most_width = kMostNameWidth}, {"phase"}});
  for (const GenerationBench& model : result.models) {
    if (!model.ratios) continue;
    add_ratio_row(table, {model.setup.model, "first token"}, model.ratios->first_token);
    add_ratio_row(table, {"", "prompt"}, model.ratios->prompt);
    add_ratio_row(table, {"", "steps"}, model.ratios->step);
  }
  return table.render(palette);
}

void write_peak_memory(JsonWriter& json, std::optional<size_t> bytes) {
  if (bytes) {
    json.key("peak_memory_bytes").value(*bytes);
  } else {
    json.key("peak_memory_bytes").null();
  }
}

void write_model(JsonWriter& json, const ModelBench& model) {
  const auto& [runs_per_round, times, ratio] = model.timing;
  write_setup(json, model.setup);
  json.key("runs_per_round").value(runs_per_round);
  json.key("median_us").thousandths(ticks(times.median));
  json.key("mean_us").thousandths(ticks(times.mean));
  json.key("deviation_us").thousandths(ticks(times.deviation));
  json.key("minimum_us").thousandths(ticks(times.minimum));
  json.key("p90_us").thousandths(ticks(times.p90));
  write_peak_memory(json, model.peak_memory);
  if (ratio) write_ratio(json.key("ratio"), *model.timing.ratio);
}

void write_model(JsonWriter& json, const ClientBench& model) {
  write_setup(json, model.setup);
  json.key("runs").value(model.runs);
  json.key("runs_per_second").value(model.runs_per_second);
  json.key("p50_us").thousandths(ticks(model.p50));
  json.key("p90_us").thousandths(ticks(model.p90));
  json.key("p99_us").thousandths(ticks(model.p99));
  json.key("slowest_us").thousandths(ticks(model.slowest));
  if (model.ratio) write_ratio(json.key("ratio"), *model.ratio);
}

void write_model(JsonWriter& json, const GenerationBench& model) {
  write_setup(json, model.setup);
  write_generation(json, model.speed);
  write_peak_memory(json, model.peak_memory);
  if (!model.ratios) return;
  json.key("ratios").object([&] {
    write_ratio(json.key("first_token"), model.ratios->first_token);
    write_ratio(json.key("prompt"), model.ratios->prompt);
    write_ratio(json.key("steps"), model.ratios->step);
  });
}

template <typename Result>
std::string result_json(const Result& result) {
  std::string text;
  JsonWriter json(text, 3);
  json.object([&] {
    json.key("rounds").value(result.rounds);
    if constexpr (std::is_same_v<Result, ClientBenchResult>)
      json.key("clients").value(result.clients);
    json.key("models").array(
        result.models, [&](const auto& model) { json.object([&] { write_model(json, model); }); });
  });
  return text + '\n';
}

}  // namespace

std::string bench_text(const BenchResult& result, Palette palette) {
  std::string text;
  for (const ModelBench& model : result.models) {
    text += setup_table(model.setup).render(palette) + '\n';
  }
  text += counted(result.rounds, "round") + " after warm-up\n" + times_text(result, palette);
  if (result.models.size() > 1) text += '\n' + ratios_text(result, palette);
  return text;
}

std::string bench_json(const BenchResult& result) { return result_json(result); }

std::string bench_text(const ClientBenchResult& result, Palette palette) {
  std::string text;
  for (const ClientBench& model : result.models) {
    text += setup_table(model.setup).render(palette) + '\n';
  }
  text += fmt::format("{} of {} after warm-up\n{}", counted(result.rounds, "round"),
                      counted(result.clients, "client"), latencies_text(result, palette));
  if (result.models.size() > 1) text += '\n' + ratios_text(result, palette);
  return text;
}

std::string bench_json(const ClientBenchResult& result) { return result_json(result); }

std::string bench_text(const GenerationBenchResult& result, Palette palette) {
  std::string text;
  for (const GenerationBench& model : result.models) {
    Table heading = setup_table(model.setup);
    add_generation_rows(heading, model.speed, model.setup);
    heading.add_row({"peak memory", memory_text(model.peak_memory)});
    text += heading.render(palette) + '\n' + speed_table(model.speed).render(palette) + '\n';
  }
  text += fmt::format("medians of {}, each in a new session\n", counted(result.rounds, "round"));
  if (result.models.size() > 1) text += '\n' + ratios_text(result, palette);
  return text;
}

std::string bench_json(const GenerationBenchResult& result) { return result_json(result); }

}  // namespace pellucid
