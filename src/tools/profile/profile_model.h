#pragma once

#include <optional>
#include <string>

#include "tools/profile/profile.h"
#include "tools/run/setup.h"

namespace pellucid {

struct ProfileOptions {
  /// The first one included.
  int runs = 20;
  /// Where to write the trace. The file must not exist.
  std::optional<std::string> trace;
  /// Those to judge the nodes by. If absent, they are measured after the runs.
  std::optional<MachineLimits> limits;
};

Profile profile_model(const ModelRequest& request, const ProfileOptions& options);

/// The same for a model that is loaded. If it has run before, no planning is seen.
Profile profile_model(Engine& engine, const Setup& setup, const ProfileOptions& options);

/// Sets the profile's limits, and the roofline of each node.
void judge_against(MachineLimits limits, Profile& profile);

}  // namespace pellucid
