#pragma once

// A profile as a page, with the findings that the doctor gives.

#include <string>

#include "tools/doctor/examination.h"
#include "tools/profile/profile_generation.h"

namespace pellucid {

/// Also has the remedies that help, if any were tried.
std::string examined_page(const Examination& examination);

/// These examine the model that `profile` is of. One of traces has only what they show.
std::string examined_page(const ModelRequest& request, const Profile& profile);
std::string examined_page(const ModelRequest& request, const GenerationProfile& profile);

}  // namespace pellucid
