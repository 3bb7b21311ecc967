#include "tools/profile/profile_generation.h"

#include <memory>

#include "profile/profiler.h"
#include "tools/profile/profile_collector.h"
#include "tools/run/contention.h"

namespace pellucid {
namespace {

struct PhaseCollectors {
  ProfileCollector prompt;
  ProfileCollector steps;
};

Profile phase_profile(const ProfileCollector& collector, const LoadedDecoder& model,
                      int64_t mean_length) {
  Profile profile = collector.profile();
  profile.sources = {model.setup.model};
  profile.setup = model.setup;
  for (NodeProfile& node : profile.nodes) {
    count_filled_part_only(node.step, model.decoder, mean_length);
  }
  return profile;
}

}  // namespace

GenerationProfile profile_generation(const ModelRequest& request, GenerationLength length,
                                     const ProfileOptions& options) {
  check_profile_options(options);
  const int prompt_runs = options.runs.value_or(kUsualPromptRuns);
  const GenerationSpeed timed = time_generation(load_decoder(request, length), prompt_runs);

  LoadedDecoder model = load_decoder(request, length);
  model.setup.waiting_share = probe_contention(model.setup.threads);
  const auto collectors = std::make_shared<PhaseCollectors>();
  const std::shared_ptr<Profiler> profiler = model.engine->start_profiling();
  GenerationProfile result;
  result.speed = record_generation(
      model, prompt_runs, *profiler, [collectors](GenerationPhase phase, const RunRecord& record) {
        (phase == GenerationPhase::kPrompt ? collectors->prompt : collectors->steps)
            .add_run(record);
      });
  model.engine->end_profiling();
  result.speed.first_token = timed.first_token;
  result.speed.prompt.time = timed.prompt.time;
  result.speed.step.time = timed.step.time;

  const auto [prompt, steps] = length;
  result.prompt = phase_profile(collectors->prompt, model, prompt);
  result.steps = phase_profile(collectors->steps, model, prompt + (steps + 1) / 2);
  finish_profile(*model.engine, *profiler, collectors->prompt, options, result.prompt);
  if (const auto& limits = result.prompt.limits) {
    judge_against(*limits, result.steps);
    result.speed.memory_gbps = limits->levels.back().gbps;
    // The steps may have an arithmetic that the prompt lacks.
    result.prompt.limits = result.steps.limits;
  }
  return result;
}

}  // namespace pellucid
