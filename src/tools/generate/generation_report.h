#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/json_writer.h"
#include "tools/generate/generation_speed.h"
#include "tools/render/table.h"

namespace pellucid {

/// "prompt" or "steps".
std::string_view name_of(GenerationPhase phase);

/// "a prompt of 256 tokens, then 64 steps; one buffer is past and present".
std::string generation_text(const GenerationSpeed& speed);

/// What is reported of a phase, worked out from its time and its bytes.
struct PhaseRates {
  double tokens_a_second = 0;
  double gbps = 0;
  /// Of the bandwidth of main memory.
  std::optional<double> bandwidth_share;
};

PhaseRates rates_of(const GenerationSpeed& speed, GenerationPhase phase);

/// Adds rows for the loop and its first token to a setup_table().
void add_generation_rows(Table& heading, const GenerationSpeed& speed, const Setup& setup);

/// A row for each phase.
Table speed_table(const GenerationSpeed& speed);

/// Adds the same facts, under the key "generation", to the object being written.
void write_generation(JsonWriter& json, const GenerationSpeed& speed);

/// The line above a phase's part of a report.
std::string phase_title(GenerationPhase phase, GenerationLength length, Palette palette);

}  // namespace pellucid
