#include "analysis/subnormal_finding.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "analysis/finding_text.h"

namespace pellucid {
namespace {

/// With this share, one vector of 16 in seven holds a subnormal.
constexpr double kManySubnormals = 0.01;
/// A penalty proper is a factor of ten or more.
constexpr double kLeastPenalty = 1.5;

using Steps = std::vector<const ExaminedStep*>;
using TimesByName = std::map<std::string, double>;

double subnormal_share(const FloatCounts& counts) {
  return static_cast<double>(counts.subnormal) /
         static_cast<double>(std::max<int64_t>(counts.elements, 1));
}

double largest_share(const ExaminedStep* step) {
  return std::max({subnormal_share(step->weights), subnormal_share(step->packed_weights),
                   subnormal_share(step->inputs), subnormal_share(step->outputs)});
}

std::string count_text(const FloatCounts& counts) {
  if (counts.subnormal == 0) return "none";
  return fmt::format("{} ({})", counts.subnormal, share_text(subnormal_share(counts), 1));
}

TimesByName times_of(const Profile& profile) {
  TimesByName times;
  for (const NodeProfile& node : profile.nodes) times[node.step.name] += node.times.median;
  return times;
}

std::string weights_text(const Examination& examination) {
  FloatCounts folded;
  FloatCounts packed;
  for (const ExaminedStep& step : examination.steps) {
    folded += step.weights;
    packed += step.packed_weights;
  }
  return fmt::format("Subnormal weights: {} in the file, {} as folded, {} as packed for kernels.",
                     count_text(examination.file_weights), count_text(folded), count_text(packed));
}

std::string step_text(const ExaminedStep& step, double kept, double flushed) {
  std::string places;
  for (const auto& [place, counts] :
       {std::pair("weights", step.weights), std::pair("packed weights", step.packed_weights),
        std::pair("inputs", step.inputs), std::pair("outputs", step.outputs)}) {
    if (counts.subnormal == 0) continue;
    places += fmt::format("{}{} of its {}", places.empty() ? "" : ", ", count_text(counts), place);
  }
  const std::string time =
      flushed > 0 ? fmt::format("; {:.2f} times as long as flushed", kept / flushed) : "";
  return fmt::format("'{}' ({}): {}{}.", step.name, step.op_type, places, time);
}

std::string penalty_text(double penalty) {
  return fmt::format(
      "This processor has {} penalty for subnormals: a loop of nothing else takes {:.2f} times as "
      "long as flushed.",
      penalty < kLeastPenalty ? "no" : "a", penalty);
}

std::string change_text(const FlushTrial& trial) {
  if (trial.output_distance == 0) return "Flushing does not change the outputs.";
  return fmt::format("Flushing changes the outputs by at most {:.2g}, a relative error of {:.2g}.",
                     trial.output_distance, trial.output_error);
}

std::string remedy_text(const Examination& examination) {
  std::string text = "Run with --flush-subnormals, or set session.set_denormal_as_zero to \"1\".";
  const auto has_weights = [](const ExaminedStep& step) { return step.weights.subnormal > 0; };
  if (examination.file_weights.subnormal > 0 ||
      std::ranges::any_of(examination.steps, has_weights)) {
    text +=
        " `pellucid optimize MODEL -o OUT --flush-subnormal-weights` repairs the weights for every "
        "engine.";
  }
  return text;
}

}  // namespace

std::optional<Finding> subnormal_finding(const Examination& examination) {
  if (!examination.flush_trial) return std::nullopt;
  const FlushTrial& trial = *examination.flush_trial;
  TimesByName kept = times_of(trial.kept);
  TimesByName flushed = times_of(trial.flushed);

  Steps steps;
  bool are_many = subnormal_share(examination.file_weights) >= kManySubnormals;
  for (const ExaminedStep& step : examination.steps) {
    if (step.kernel == "view" || step.kernel == "subgraph" || !step.has_subnormals()) continue;
    steps.push_back(&step);
    are_many |= largest_share(&step) >= kManySubnormals;
  }
  const double run = examination.profile.runs.median;
  const double saving = run * (1 - 1 / trial.slowdown.value);
  const bool is_slow = !trial.slowdown.is_within_noise() && is_worth_saving(saving, run);
  if (!is_slow && !are_many) return std::nullopt;

  std::ranges::stable_sort(steps, std::greater(), [&](const ExaminedStep* step) {
    return is_slow ? kept[step->name] - flushed[step->name] : largest_share(step);
  });
  Finding finding{.kind = Finding::Kind::kSubnormals,
                  .title = is_slow
                               ? fmt::format("Subnormal floats make the run {:.2f} times as long",
                                             trial.slowdown.value)
                               : "Subnormal floats cost no time here, but may on other processors",
                  .evidence = {weights_text(examination)},
                  .remedy = remedy_text(examination),
                  .at_stake = is_slow ? static_cast<Tick>(saving) : 0};
  for (const ExaminedStep* step : steps) finding.nodes.push_back(step->name);
  list_first(finding.evidence, steps, [&](const ExaminedStep* step) {
    return step_text(*step, kept[step->name], flushed[step->name]);
  });
  finding.evidence.push_back(
      fmt::format("The run takes {:.2f} times as long as flushed{}.", trial.slowdown.value,
                  trial.slowdown.is_within_noise() ? ", which is within noise" : ""));
  finding.evidence.push_back(penalty_text(trial.processor_penalty));
  finding.evidence.push_back(change_text(trial));
  return finding;
}

}  // namespace pellucid
