#include "tools/doctor/diagnosis.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <unordered_map>
#include <utility>

#include "ops/quantized/quantized_gemm.h"
#include "ops/schema/traits.h"
#include "tools/doctor/subnormal_finding.h"
#include "tools/profile/finding_text.h"

namespace pellucid {
namespace {

/// Threads that leave more of one thread's time than this do not pay.
constexpr double kUnpaidRatio = 0.9;
/// Shorter runs hardly wake the pool.
constexpr double kLeastThreadedNanoseconds = 100'000;

bool is_finite(const FloatCounts& counts) { return counts.nan == 0 && counts.infinite == 0; }

std::string not_finite_text(const FloatCounts& counts) {
  return fmt::format("{} NaN and {} infinite of {} values", counts.nan, counts.infinite,
                     counts.elements);
}

/// The first node that is at fault. Failing that, the first step: a rewrite can overflow too.
template <typename Predicate>
const ExaminedStep* first_at_fault(const Examination& examination, const Predicate& is_at_fault) {
  for (const auto* run : {&examination.nodes, &examination.steps}) {
    const auto found = std::ranges::find_if(*run, is_at_fault);
    if (found != run->end()) return &*found;
  }
  return nullptr;
}

std::optional<Finding> not_finite_finding(const Examination& examination) {
  if (examination.blames_generated_inputs) return std::nullopt;
  const ExaminedStep* step = first_at_fault(examination, &ExaminedStep::spoils);
  if (step == nullptr) {
    if (is_finite(examination.outputs)) return std::nullopt;
    step = first_at_fault(examination, [](const auto& each) { return !is_finite(each.outputs); });
  }

  Finding finding{.kind = Finding::Kind::kNotFinite,
                  .title = "The outputs hold NaN or infinity that no node computed",
                  .remedy = "Check the model's inputs and weights."};
  if (step != nullptr) {
    finding.title = fmt::format("'{}' ({}) is the first node to produce {}", step->name,
                                step->op_type, step->outputs.nan > 0 ? "NaN" : "infinity");
    finding.nodes = {step->name};
    for (const auto& [place, counts] :
         {std::pair("outputs", step->outputs), std::pair("inputs", step->inputs),
          std::pair("weights", step->weights)}) {
      if (counts.elements == 0) continue;
      finding.evidence.push_back(
          is_finite(counts) ? fmt::format("Its {} are finite.", place)
                            : fmt::format("Its {} have {}.", place, not_finite_text(counts)));
    }
    if (step->source_nodes.size() > 1) {
      finding.evidence.push_back(
          fmt::format("Its step covers {} nodes. See whether --level none avoids the fault.",
                      step->source_nodes.size()));
    }
    finding.remedy =
        "Look at what reaches the node with `pellucid run --value`, and keep that in range, as "
        "with a Clip or an epsilon.";
  }
  finding.evidence.push_back(
      is_finite(examination.outputs)
          ? "The model's outputs are finite all the same."
          : fmt::format("The model's outputs have {}.", not_finite_text(examination.outputs)));
  if (!examination.sample.empty()) {
    finding.evidence.push_back(fmt::format(
        "The sample is {}.", std::filesystem::path(examination.sample).filename().string()));
  }
  return finding;
}

/// Prices the rewrites that passes nearly made.
class MissedFusions {
 public:
  explicit MissedFusions(const Examination& examination)
      : steps_(examination.steps), run_(examination.profile.runs.median) {
    for (const NodeProfile& node : examination.profile.nodes) {
      times_[node.step.name] += node.times.median;
    }
    for (const ExaminedStep& step : steps_) {
      for (const std::string& name : step.source_nodes) step_of_[name] = &step;
    }
  }

  std::optional<Finding> finding_of(const PassReport& pass) const {
    std::vector<std::pair<double, const NearMiss*>> misses;
    std::set<std::string_view> counted;
    double at_stake = 0;
    for (const NearMiss& miss : pass.near_misses) {
      double time = 0;
      for (const std::string_view name : avoidable_steps(miss)) {
        if (times_.contains(name) && counted.insert(name).second) time += times_.at(name);
      }
      if (time > 0) misses.emplace_back(time, &miss);
      at_stake += time;
    }
    if (!is_worth_saving(at_stake, run_)) return std::nullopt;

    std::ranges::stable_sort(misses, std::greater(), [](const auto& each) { return each.first; });
    Finding finding{.kind = Finding::Kind::kMissedFusion,
                    .title = fmt::format("The pass {} narrowly missed a rewrite", pass.name),
                    .remedy =
                        "Remove the obstacle when exporting. An output kept for debugging and a "
                        "weight listed as an input are the common ones.",
                    .at_stake = static_cast<Tick>(at_stake)};
    for (const auto& [time, miss] : misses) finding.nodes.push_back(miss->node);
    list_first(finding.evidence, misses, [&](const auto& each) {
      const auto& [time, miss] = each;
      return fmt::format("At '{}' ({}), because {}. The steps left over take {} of the run.",
                         miss->node, miss->op_type, miss->reason, share_text(time, run_));
    });
    return finding;
  }

 private:
  /// The node itself, unless it is the product that would take in the others, and the elementwise
  /// steps that read it.
  std::vector<std::string_view> avoidable_steps(const NearMiss& miss) const {
    const auto found = step_of_.find(miss.node);
    if (found == step_of_.end()) return {};
    const ExaminedStep& step = *found->second;
    std::vector<std::string_view> names;
    const Node kind{.op_type = step.op_type};
    const bool is_gemm = has_trait(kind, Trait::kGemm) || quantized_gemm_form(kind) != nullptr;
    if (!is_gemm) names.emplace_back(step.name);
    for (const size_t reader : step.readers) {
      if (steps_[reader].kind == StepKind::kElementwise) names.emplace_back(steps_[reader].name);
    }
    return names;
  }

  const std::vector<ExaminedStep>& steps_;
  double run_;
  std::unordered_map<std::string_view, double> times_;
  std::unordered_map<std::string_view, const ExaminedStep*> step_of_;
};

std::optional<Finding> thread_finding(const Examination& examination) {
  const double run = examination.profile.runs.median;
  if (!examination.thread_trial || run < kLeastThreadedNanoseconds) return std::nullopt;
  const auto& [threads, time] = *examination.thread_trial;
  if (!time.interval || time.interval->low < kUnpaidRatio) return std::nullopt;
  return Finding{
      .kind = Finding::Kind::kThreads,
      .title = fmt::format("{} threads do not pay", threads),
      .evidence = {fmt::format(
          "A run takes {:.2f} times as long as on one thread ({:.2f} to {:.2f}, 95% sure).",
          time.value, time.interval->low, time.interval->high)},
      .remedy =
          "Use --threads 1, or intra_op_num_threads = 1, and give the other cores runs of their "
          "own. If other programs kept the cores busy, measure again.",
      .at_stake = static_cast<Tick>(std::max(0.0, run * (1 - 1 / time.value)))};
}

/// The roofline of a step that subnormals delay says nothing of its kernel.
Profile without_misleading_rooflines(const Examination& examination) {
  const std::set<std::string> delayed = steps_delayed_by_subnormals(examination);
  Profile profile = examination.profile;
  for (NodeProfile& node : profile.nodes) {
    if (delayed.contains(node.step.name)) node.roofline.reset();
  }
  return profile;
}

}  // namespace

std::vector<Finding> diagnose(const Examination& examination) {
  std::vector<Finding> findings = profile_findings(without_misleading_rooflines(examination));
  const auto add = [&](std::optional<Finding> finding) {
    if (finding) findings.push_back(std::move(*finding));
  };
  add(not_finite_finding(examination));
  add(subnormal_finding(examination));
  const MissedFusions missed(examination);
  for (const PassReport& pass : examination.passes) add(missed.finding_of(pass));
  add(thread_finding(examination));
  rank_findings(findings);
  return findings;
}

std::vector<std::string> caveats_of(const Examination& examination) {
  std::vector<std::string> caveats;
  if (examination.unfused_error) {
    caveats.push_back(
        "Values inside fused steps were not examined, since the model fails without "
        "optimization: " +
        *examination.unfused_error);
  }
  if (examination.blames_generated_inputs) {
    const ExaminedStep* step = first_at_fault(examination, &ExaminedStep::spoils);
    caveats.push_back(fmt::format(
        "The generated inputs lead to NaN or infinity{}, and those of another range do not. Give "
        "real ones with --input or --data to check the model.",
        step != nullptr ? fmt::format(" in '{}' ({})", step->name, step->op_type) : ""));
  }
  return caveats;
}

}  // namespace pellucid
