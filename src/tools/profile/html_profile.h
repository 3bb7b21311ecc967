#pragma once

#include <span>
#include <string>

#include "tools/profile/findings.h"
#include "tools/profile/profile.h"

namespace pellucid {

/// A whole page, for write_html_file(). It leaves out the sections for which there is no data.
std::string html_profile(const Profile& profile, std::span<const Finding> findings);

}  // namespace pellucid
