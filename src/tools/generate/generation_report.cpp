#include "tools/generate/generation_report.h"

#include <cmath>

#include <fmt/core.h>

#include "tools/render/quantities.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

const PhaseSpeed& phase_speed(const GenerationSpeed& speed, GenerationPhase phase) {
  return phase == GenerationPhase::kPrompt ? speed.prompt : speed.step;
}

void write_phase(JsonWriter& json, const GenerationSpeed& speed, GenerationPhase phase) {
  const auto& [time, planning, bytes] = phase_speed(speed, phase);
  const PhaseRates rates = rates_of(speed, phase);
  json.key("tokens_per_second").value(static_cast<float>(rates.tokens_a_second));
  json.key("run_us").thousandths(std::llround(time));
  json.key("planning_us").thousandths(std::llround(planning));
  json.key("bytes_read").value(std::llround(bytes));
  json.key("gbps").value(static_cast<float>(rates.gbps));
  if (rates.bandwidth_share) {
    json.key("bandwidth_share").value(static_cast<float>(*rates.bandwidth_share));
  }
}

}  // namespace

std::string_view name_of(GenerationPhase phase) {
  return phase == GenerationPhase::kPrompt ? "prompt" : "steps";
}

std::string generation_text(const GenerationSpeed& speed) {
  return fmt::format(
      "a prompt of {}, then {}; {}", counted(speed.length.prompt, "token"),
      counted(speed.length.steps, "step"),
      speed.shares_cache ? "one buffer is past and present" : "each present is fed back");
}

PhaseRates rates_of(const GenerationSpeed& speed, GenerationPhase phase) {
  const PhaseSpeed& run = phase_speed(speed, phase);
  const int tokens = phase == GenerationPhase::kPrompt ? speed.length.prompt : 1;
  const double time = std::fmax(run.time, 1);
  PhaseRates rates{.tokens_a_second = 1e9 * tokens / time, .gbps = run.bytes / time};
  if (speed.memory_gbps) rates.bandwidth_share = rates.gbps / *speed.memory_gbps;
  return rates;
}

void add_generation_rows(Table& heading, const GenerationSpeed& speed, const Setup& setup) {
  heading.add_row({"loop", generation_text(speed)});
  heading.add_row({"first token",
                   fmt::format("after {}, or {} with the loading", duration_text(speed.first_token),
                               duration_text(speed.first_token + setup.load_time))});
}

Table speed_table(const GenerationSpeed& speed) {
  Table table({{"phase"},
               {"tokens/s", Align::kRight, Emphasis::kStrong},
               {"a run", Align::kRight},
               {"planning", Align::kRight},
               {"reads", Align::kRight},
               {"GB/s", Align::kRight},
               {speed.memory_gbps ? fmt::format("of memory's {:.1f}", *speed.memory_gbps) : "",
                Align::kRight}});
  for (const GenerationPhase phase : kGenerationPhases) {
    const auto& [time, planning, bytes] = phase_speed(speed, phase);
    const auto [tokens_a_second, gbps, share] = rates_of(speed, phase);
    table.add_row({std::string(name_of(phase)), fmt::format("{:.1f}", tokens_a_second),
                   duration_text(std::llround(time)), duration_text(std::llround(planning)),
                   scaled_text(bytes, "B"), fmt::format("{:.1f}", gbps),
                   share ? fmt::format("{:.0f}%", 100 * *share) : ""});
  }
  return table;
}

void write_generation(JsonWriter& json, const GenerationSpeed& speed) {
  json.key("generation").object([&] {
    json.key("prompt_tokens").value(speed.length.prompt);
    json.key("step_count").value(speed.length.steps);
    json.key("shared_cache").value(speed.shares_cache);
    json.key("first_token_us").thousandths(speed.first_token);
    if (speed.memory_gbps) json.key("memory_gbps").value(static_cast<float>(*speed.memory_gbps));
    for (const GenerationPhase phase : kGenerationPhases) {
      json.key(name_of(phase)).object([&] { write_phase(json, speed, phase); });
    }
    json.key("tokens").array(speed.tokens);
  });
}

std::string phase_title(GenerationPhase phase, GenerationLength length, Palette palette) {
  const std::string title = phase == GenerationPhase::kPrompt
                                ? "The prompt"
                                : fmt::format("A step, at lengths from {} to {}", length.prompt + 1,
                                              length.prompt + length.steps);
  return '\n' + palette.paint(title, Emphasis::kStrong) + '\n';
}

}  // namespace pellucid
