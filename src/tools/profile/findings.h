#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "profile/run_record.h"

namespace pellucid {

struct Profile;

/// Something that makes a model slow or wrong. Its texts may hold the model's names, unescaped.
struct Finding {
  enum class Kind {
    kNotFinite,
    kSubnormals,
    kReferenceKernel,
    kLayoutCopies,
    kMissedFusion,
    kBelowRoofline,
    kThreads,
    kLeftToCpu,
    kPadding,
  };

  Kind kind = Kind::kNotFinite;
  /// One line, without a full stop.
  std::string title;
  /// What was measured, a sentence each.
  std::vector<std::string> evidence;
  std::string remedy;
  /// The steps concerned, by their names in a profile, the worst first.
  std::vector<std::string> nodes;
  /// The most that the remedy could save of one run.
  Tick at_stake = 0;
};

/// "reference_kernel".
std::string_view name_of(Finding::Kind kind);

/// Whether saving `time` of a run that takes `run` would be worth a finding. In nanoseconds.
bool is_worth_saving(double time, double run);

/// Wrong results first, then by the time at stake.
void rank_findings(std::vector<Finding>& findings);

/// What a profile alone shows: reference kernels, layout copies, nodes far below their
/// roofline or busy with padding, and those that a GPU leaves to the CPU. The most time at stake
/// comes first.
std::vector<Finding> profile_findings(const Profile& profile);

}  // namespace pellucid
