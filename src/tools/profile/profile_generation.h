#pragma once

#include "tools/generate/generation_speed.h"
#include "tools/profile/profile.h"
#include "tools/profile/profile_model.h"

namespace pellucid {

struct GenerationProfile {
  GenerationSpeed speed;
  /// It alone has the loading, the trace and the warnings.
  Profile prompt;
  /// Of all lengths together: a node's FLOPs and bytes are their means.
  Profile steps;

  const Profile& of(GenerationPhase phase) const {
    return phase == GenerationPhase::kPrompt ? prompt : steps;
  }
};

/// How often the prompt runs unless ProfileOptions::runs is given. The steps always run once.
inline constexpr int kUsualPromptRuns = 3;

/// Generates in two sessions. The speed is of one without a profiler, which would have to describe
/// the plan of each new length.
GenerationProfile profile_generation(const ModelRequest& request, GenerationLength length,
                                     const ProfileOptions& options);

}  // namespace pellucid
