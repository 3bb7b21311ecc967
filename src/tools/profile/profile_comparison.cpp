#include "tools/profile/profile_comparison.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace pellucid {
namespace {

/// Pairs the rows of two profiles by name and domain. Rows of one profile that share both add up.
class Pairing {
 public:
  using Side = std::optional<RunCost> CostChange::*;

  void add(Side side, const std::string& name, const std::string& domain, const Times& times,
           int64_t runs) {
    std::optional<RunCost>& cost = rows_[{name, domain}].*side;
    if (!cost) cost.emplace();
    cost->nanoseconds += times.mean;
    cost->calls += static_cast<double>(times.calls) / static_cast<double>(runs);
  }

  std::vector<CostChange> largest_change_first() const {
    std::vector<CostChange> rows;
    rows.reserve(rows_.size());
    for (const auto& [key, row] : rows_) {
      rows.push_back({key.first, key.second, row.baseline, row.subject});
    }
    std::stable_sort(rows.begin(), rows.end(), [](const CostChange& a, const CostChange& b) {
      return std::abs(a.change()) > std::abs(b.change());
    });
    return rows;
  }

 private:
  std::map<std::pair<std::string, std::string>, CostChange> rows_;
};

ProfileComparison::Side side_of(const Profile& profile) {
  return {profile.sources, profile.runs, profile.has_later_runs()};
}

}  // namespace

ProfileComparison compare_profiles(const Profile& subject, const Profile& baseline,
                                   int module_depth) {
  ProfileComparison result;
  Pairing operators;
  Pairing nodes;
  Pairing modules;
  const auto add = [&](Pairing::Side side, const Profile& profile) {
    const int64_t runs = profile.runs.calls;
    for (const GroupProfile& group : profile.operators()) {
      operators.add(side, group.name, group.domain, group.times, runs);
    }
    for (const GroupProfile& group : profile.modules(module_depth)) {
      modules.add(side, group.name, "", group.times, runs);
    }
    for (const NodeProfile& node : profile.nodes) {
      // Unnamed nodes can be told apart by their operators only.
      const StepInfo& step = node.step;
      nodes.add(side, step.name.empty() ? step.op_type : step.name, "", node.times, runs);
    }
    result.outside_steps.*side = RunCost{profile.outside_steps.mean, 1};
    result.warnings.insert(result.warnings.end(), profile.warnings.begin(), profile.warnings.end());
  };
  add(&CostChange::subject, subject);
  add(&CostChange::baseline, baseline);

  result.subject = side_of(subject);
  result.baseline = side_of(baseline);
  result.operators = operators.largest_change_first();
  result.nodes = nodes.largest_change_first();
  result.modules = modules.largest_change_first();
  if (subject.has_later_runs() != baseline.has_later_runs()) {
    result.warnings.push_back(
        std::string(subject.has_later_runs() ? "the baseline" : "the subject") +
        " has only a first run, so a cold run is compared with warm ones");
  }
  return result;
}

}  // namespace pellucid
