#pragma once

#include <optional>
#include <string>

#include "tools/profile/profile.h"
#include "tools/run/setup.h"

namespace pellucid {

class ProfileCollector;

inline constexpr int kUsualProfileRuns = 20;

struct ProfileOptions {
  /// The first one included.
  std::optional<int> runs;
  /// Where to write the trace. The file must not exist.
  std::optional<std::string> trace;
  /// Those to judge the nodes by. If absent, they are measured after the runs.
  std::optional<MachineLimits> limits;
};

Profile profile_model(const ModelRequest& request, const ProfileOptions& options);

/// The same for a model that is loaded. If it has run before, no planning is seen.
Profile profile_model(Engine& engine, const Setup& setup, const ProfileOptions& options);

/// Throws for options that would fail only after the runs.
void check_profile_options(const ProfileOptions& options);

/// Adds to a profile that has its setup what no run tells: the loading, the trace and the limits.
/// `collector` has the session's first run.
void finish_profile(const Engine& engine, const Profiler& profiler,
                    const ProfileCollector& collector, const ProfileOptions& options,
                    Profile& profile);

/// Sets the profile's limits, and the roofline of each node.
void judge_against(MachineLimits limits, Profile& profile);

}  // namespace pellucid
