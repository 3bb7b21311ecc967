#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/doctor/examination.h"
#include "tools/profile/findings.h"

namespace pellucid {

/// A node that subnormals pass through.
struct SubnormalSite {
  ExaminedStep node;
  /// The step that runs it, within the examination.
  const ExaminedStep* step = nullptr;
};

/// In the order in which they ran. A fused step gives way to those of its nodes that have any.
std::vector<SubnormalSite> subnormal_sites(const Examination& examination);

/// The names of the steps that flushing makes clearly faster.
std::set<std::string> steps_delayed_by_subnormals(const Examination& examination);

/// None unless subnormals cost time here, or are so many that they would on another processor.
std::optional<Finding> subnormal_finding(const Examination& examination);

}  // namespace pellucid
