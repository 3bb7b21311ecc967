#include "tools/bench/against_report.h"

#include <cmath>

#include <fmt/core.h>

#include "tools/render/quantities.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr size_t kWidestModel = 32;
/// Below this, a call from Python is more than a twentieth of a run.
constexpr double kShortRun = 200e3;

std::string outputs_text(const ComparedModel& model) {
  if (!model.error) return "Its outputs are no tensors, and were not compared.";
  std::string text = fmt::format("The outputs {}, with an error of {:.2g}.",
                                 *model.error <= kAgreeingError ? "agree" : "differ", *model.error);
  if (model.outputs_not_compared == 0) return text;
  return fmt::format("{} Not compared, as no tensor: {}.", text,
                     counted(model.outputs_not_compared, "output"));
}

void write_contender(JsonWriter& json, const Contender& contender) {
  const Statistics& times = contender.timing.statistics;
  json.key("median_us").thousandths(std::llround(times.median));
  json.key("mean_us").thousandths(std::llround(times.mean));
  json.key("p90_us").thousandths(std::llround(times.p90));
  json.key("start_us").thousandths(contender.start_time);
  if (contender.added_memory) json.key("added_memory_bytes").value(*contender.added_memory);
}

}  // namespace

std::string bench_text(const PeerBenchResult& result, Palette palette) {
  Table table({{"engine"},
               {.title = "model", .most_width = kWidestModel},
               {"median", Align::kRight},
               {"p90", Align::kRight},
               {"load, first run", Align::kRight},
               {"memory", Align::kRight}});
  const auto add = [&](std::string engine, const std::string& model, const Contender& figures) {
    const auto& [timing, start_time, memory] = figures;
    table.add_row({std::move(engine), model, duration_text(std::llround(timing.statistics.median)),
                   duration_text(std::llround(timing.statistics.p90)), duration_text(start_time),
                   memory ? scaled_text(static_cast<double>(*memory), "B") : "unknown"});
  };
  add("onnxruntime " + result.peer_version, result.models.front().setup.model, result.peer);
  std::string setups;
  std::string verdicts;
  for (const ComparedModel& model : result.models) {
    setups += setup_table(model.setup).render(palette) + '\n';
    add("Pellucid", model.setup.model, model.figures);
    const Ratio speedup = model.figures.timing.ratio.value().inverse();
    const std::string interval = speedup.interval
                                     ? fmt::format("{:.2f} to {:.2f}, 95% sure",
                                                   speedup.interval->low, speedup.interval->high)
                                     : "too few rounds to be sure";
    verdicts += fmt::format(
        "\n{} runs {} as onnxruntime ({}).\n{}\n", printable(model.setup.model),
        palette.paint(fmt::format("{:.2f} times as fast", speedup.value), Emphasis::kStrong),
        interval, outputs_text(model));
  }
  if (result.peer.timing.statistics.median < kShortRun) {
    table.add_note(
        "These runs are short, and only onnxruntime's include a call from Python, up to 10 µs.");
  }
  return fmt::format("{}{} after warm-up\n{}{}", setups, counted(result.rounds, "round"),
                     table.render(palette), verdicts);
}

std::string bench_json(const PeerBenchResult& result) {
  std::string text;
  JsonWriter json(text, 3);
  json.object([&] {
    json.key("rounds").value(result.rounds);
    json.key("onnxruntime").object([&] {
      json.key("version").value(result.peer_version);
      write_contender(json, result.peer);
    });
    json.key("models").array(result.models, [&](const ComparedModel& model) {
      json.object([&] {
        write_setup(json, model.setup);
        write_contender(json, model.figures);
        write_ratio(json.key("speedup"), model.figures.timing.ratio.value().inverse());
        json.key("outputs_not_compared").value(model.outputs_not_compared);
        if (!model.error) return;
        json.key("output_error").value(*model.error);
        json.key("outputs_agree").value(*model.error <= kAgreeingError);
      });
    });
  });
  return text + '\n';
}

}  // namespace pellucid
