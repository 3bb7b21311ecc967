#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/profile/profile.h"

namespace pellucid {

/// What an operator, a node or a module costs in a mean run.
struct RunCost {
  double nanoseconds = 0;
  double calls = 0;
};

struct CostChange {
  /// The operator's type, the node's name or the module's scope.
  std::string name;
  std::string domain;
  /// Absent on the side that does not have it.
  std::optional<RunCost> baseline;
  std::optional<RunCost> subject;

  /// In nanoseconds; positive where the subject is slower.
  double change() const {
    return subject.value_or(RunCost{}).nanoseconds - baseline.value_or(RunCost{}).nanoseconds;
  }
};

/// Two profiles side by side. Each list has the largest change first, whatever its sign, and adds
/// up, with `outside_steps`, to the difference between the mean runs.
struct ProfileComparison {
  struct Side {
    std::vector<std::string> sources;
    Times runs;
    bool has_later_runs = false;
  };

  Side baseline;
  Side subject;
  std::vector<CostChange> operators;
  std::vector<CostChange> nodes;
  std::vector<CostChange> modules;
  CostChange outside_steps;
  /// Those of both profiles, and reasons to doubt the comparison.
  std::vector<std::string> warnings;
};

/// `baseline` is what `--against` names. `module_depth` is as for Profile::modules().
ProfileComparison compare_profiles(const Profile& subject, const Profile& baseline,
                                   int module_depth = 2);

}  // namespace pellucid
