#include "tools/doctor/subnormal_finding.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "tools/profile/finding_text.h"

namespace pellucid {
namespace {

/// With this share, one vector of 16 in seven holds a subnormal.
constexpr double kManySubnormals = 0.01;
/// A penalty proper is a factor of ten or more.
constexpr double kLeastPenalty = 1.5;
/// Ratios of times below this say that there is none.
constexpr double kNoPenalty = 1.1;
/// A larger relative error is more than rounding would explain.
constexpr double kHarmlessError = 1e-4;

using TimesByName = std::map<std::string, double>;

double subnormal_share(const FloatCounts& counts) {
  return static_cast<double>(counts.subnormal) /
         static_cast<double>(std::max<int64_t>(counts.elements, 1));
}

double largest_share(const ExaminedStep& step) {
  return std::max({subnormal_share(step.weights), subnormal_share(step.packed_weights),
                   subnormal_share(step.inputs), subnormal_share(step.outputs)});
}

/// Weights that folding or packing made belong to no node as written, so the main node gets them.
void add_derived_weights(std::vector<ExaminedStep>& nodes, const ExaminedStep& step) {
  const auto has_weights = [](const ExaminedStep& node) { return node.weights.subnormal > 0; };
  const bool are_folded = has_weights(step) && std::ranges::none_of(nodes, has_weights);
  if (!are_folded && step.packed_weights.subnormal == 0) return;
  auto main = std::ranges::find(nodes, step.name, &ExaminedStep::name);
  if (main == nodes.end()) main = nodes.insert(nodes.begin(), {step.name, step.op_type, step.kind});
  if (are_folded) main->weights = step.weights;
  main->packed_weights = step.packed_weights;
}

bool is_measurably_slower(const FlushTrial& trial) {
  return !trial.slowdown.is_within_noise() && trial.slowdown.value > 1;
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

/// Without a `flushed` time, it says nothing of time.
std::string site_text(const SubnormalSite& site, double kept, double flushed) {
  const ExaminedStep& node = site.node;
  std::string places;
  for (const auto& [place, counts] :
       {std::pair("weights", node.weights), std::pair("packed weights", node.packed_weights),
        std::pair("inputs", node.inputs), std::pair("outputs", node.outputs)}) {
    if (counts.subnormal == 0) continue;
    places += fmt::format("{}{} of its {}", places.empty() ? "" : ", ", count_text(counts), place);
  }
  const std::string step =
      site.step->name == node.name ? "" : fmt::format(", in the step '{}'", site.step->name);
  const std::string time =
      flushed > 0 ? fmt::format("; its step takes {:.2f} times as long as flushed", kept / flushed)
                  : "";
  return fmt::format("'{}' ({}{}): {}{}.", node.name, node.op_type, step, places, time);
}

/// The loop tries two operations only, so it clears the processor only if the run agrees.
std::string penalty_text(const FlushTrial& trial) {
  const std::string loop =
      fmt::format("loop that multiplies and adds them takes {:.2f} times as long as flushed",
                  trial.processor_penalty);
  if (trial.processor_penalty >= kLeastPenalty) {
    return fmt::format("This processor showed a penalty for subnormals: a {}.", loop);
  }
  if (is_measurably_slower(trial) ||
      std::max(trial.processor_penalty, trial.slowdown.value) >= kNoPenalty) {
    return fmt::format("What subnormals cost depends on the operation: a {}.", loop);
  }
  return fmt::format("This processor showed no penalty for subnormals: a {}.", loop);
}

std::string title_text(const FlushTrial& trial, bool is_slow) {
  if (is_slow) {
    return fmt::format("Subnormal floats make the run {:.2f} times as long", trial.slowdown.value);
  }
  return fmt::format("Subnormal floats cost {} time here, but may cost more on other processors",
                     is_measurably_slower(trial) ? "little" : "no measurable");
}

std::string change_text(const FlushTrial& trial) {
  if (trial.outputs_vary)
    return "The outputs vary between runs, which hides what flushing changes.";
  if (trial.output_distance == 0) return "Flushing does not change the outputs.";
  if (std::isinf(trial.output_distance))
    return "Flushing changes which outputs are finite, or their shapes.";
  return fmt::format("Flushing changes the outputs by at most {:.2g}, a relative error of {:.2g}.",
                     trial.output_distance, trial.output_error);
}

std::string remedy_text(const Examination& examination, const FlushTrial& trial, bool is_slow) {
  if (!trial.outputs_vary && trial.output_error > kHarmlessError) {
    return fmt::format(
        "Do not flush them unless that change is acceptable: the results depend on them{}. Rescale "
        "the model so that these values stay in the normal range.",
        is_slow ? "" : ", and flushing saves next to nothing here");
  }
  std::string text =
      fmt::format("{} with --flush-subnormals, or set session.set_denormal_as_zero to \"1\".",
                  is_slow ? "Run" : "None is needed here. Where they do cost time, run");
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

std::vector<SubnormalSite> subnormal_sites(const Examination& examination) {
  std::multimap<std::string_view, const ExaminedStep*> unplaced;
  for (const ExaminedStep& node : examination.nodes) {
    if (node.has_subnormals()) unplaced.emplace(node.name, &node);
  }
  std::vector<SubnormalSite> sites;
  for (const ExaminedStep& step : examination.steps) {
    std::vector<ExaminedStep> nodes;
    for (const std::string& name : step.source_nodes) {
      // Names can repeat, so each is taken once, in order.
      const auto found = unplaced.lower_bound(name);
      if (found == unplaced.end() || found->first != name) continue;
      nodes.push_back(*found->second);
      nodes.back().packed_weights = {};
      unplaced.erase(found);
    }
    if (nodes.empty() || step.source_nodes.size() == 1) {
      nodes = {step};
    } else {
      add_derived_weights(nodes, step);
    }
    for (ExaminedStep& node : nodes) {
      if (node.has_subnormals()) sites.push_back({std::move(node), &step});
    }
  }
  return sites;
}

std::set<std::string> steps_delayed_by_subnormals(const Examination& examination) {
  if (!examination.flush_trial || !is_measurably_slower(*examination.flush_trial)) return {};
  TimesByName flushed = times_of(examination.flush_trial->flushed);
  std::set<std::string> names;
  for (const auto& [name, kept] : times_of(examination.flush_trial->kept)) {
    if (kept >= kLeastPenalty * flushed[name]) names.insert(name);
  }
  return names;
}

std::optional<Finding> subnormal_finding(const Examination& examination) {
  if (!examination.flush_trial) return std::nullopt;
  const FlushTrial& trial = *examination.flush_trial;
  TimesByName kept = times_of(trial.kept);
  TimesByName flushed = times_of(trial.flushed);

  std::vector<SubnormalSite> sites = subnormal_sites(examination);
  std::erase_if(sites, [](const SubnormalSite& site) {
    return site.node.kind == StepKind::kView || site.node.kind == StepKind::kSubgraph;
  });
  bool are_many = subnormal_share(examination.file_weights) >= kManySubnormals;
  for (const SubnormalSite& site : sites) are_many |= largest_share(site.node) >= kManySubnormals;
  const double run = examination.profile.runs.median;
  const double saving = run * (1 - 1 / trial.slowdown.value);
  const bool is_slow = is_measurably_slower(trial) && is_worth_saving(saving, run);
  if (!is_slow && !are_many) return std::nullopt;

  std::ranges::stable_sort(sites, std::greater(), [&](const SubnormalSite& site) {
    return is_slow ? kept[site.step->name] - flushed[site.step->name] : largest_share(site.node);
  });
  Finding finding{.kind = Finding::Kind::kSubnormals,
                  .title = title_text(trial, is_slow),
                  .evidence = {weights_text(examination)},
                  .remedy = remedy_text(examination, trial, is_slow),
                  .at_stake = is_slow ? static_cast<Tick>(saving) : 0};
  for (const SubnormalSite& site : sites) finding.nodes.push_back(site.node.name);
  list_first(finding.evidence, sites, [&](const SubnormalSite& site) {
    // Where the whole run's ratio is noise, so is a step's.
    const std::string& step = site.step->name;
    return site_text(site, kept[step], is_measurably_slower(trial) ? flushed[step] : 0);
  });
  finding.evidence.push_back(
      fmt::format("The run takes {:.2f} times as long as flushed{}.", trial.slowdown.value,
                  trial.slowdown.is_within_noise() ? ", which is within noise" : ""));
  finding.evidence.push_back(penalty_text(trial));
  finding.evidence.push_back(change_text(trial));
  return finding;
}

}  // namespace pellucid
