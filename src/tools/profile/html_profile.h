#pragma once

#include <span>
#include <string>

#include "tools/profile/findings.h"
#include "tools/profile/profile.h"
#include "tools/profile/profile_generation.h"

namespace pellucid {

/// A whole page, for write_html_file(). It leaves out the sections for which there is no data.
std::string html_profile(const Profile& profile, std::span<const Finding> findings);

/// Has the speed of both phases, and shows the profile and the findings of one at a time.
std::string html_profile(const GenerationProfile& profile, std::span<const Finding> of_prompt,
                         std::span<const Finding> of_steps);

}  // namespace pellucid
