#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "profile/run_record.h"
#include "tools/generate/loaded_decoder.h"

namespace pellucid {

class Profiler;

enum class GenerationPhase { kPrompt, kSteps };
inline constexpr std::array kGenerationPhases = {GenerationPhase::kPrompt, GenerationPhase::kSteps};

/// One run of a phase. Times are in nanoseconds.
struct PhaseSpeed {
  /// The median: of the prompt's runs after the first, or of the steps.
  double time = 0;
  /// For the prompt, that of its first run; for the steps, their mean.
  double planning = 0;
  /// The mean of the weights that it reads, as packed, and of the filled part of the cache.
  double bytes = 0;
};

struct GenerationSpeed {
  GenerationLength length;
  bool shares_cache = false;
  /// The session's very first run, which plans and packs the weights.
  Tick first_token = 0;
  PhaseSpeed prompt;
  PhaseSpeed step;
  std::vector<int64_t> tokens;
  /// What main memory delivers to as many threads. The caller measures it; absent on a GPU.
  std::optional<double> memory_gbps;
};

using PhaseListener = std::function<void(GenerationPhase, const RunRecord&)>;

/// Generates once, so that each step has a length that the session has not seen. Then repeats the
/// prompt until it has run `prompt_runs` times. It sees neither planning nor weights.
GenerationSpeed time_generation(const LoadedDecoder& model, int prompt_runs);

/// The same with those too, from the records of `profiler`, which the model's engine has started.
/// Its times include the profiler's.
GenerationSpeed record_generation(const LoadedDecoder& model, int prompt_runs, Profiler& profiler,
                                  const PhaseListener& listener = {});

/// A plan counts whole tensors. This takes out of a step's bytes what it leaves untouched when
/// there are `length` tokens: the rest of a shared cache, and of the tables of rotations.
void count_filled_part_only(StepInfo& step, const Decoder& decoder, int64_t length);

}  // namespace pellucid
