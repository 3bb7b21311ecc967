#pragma once

#include <string>
#include <vector>

#include "tools/doctor/examination.h"
#include "tools/profile/findings.h"

namespace pellucid {

/// Every finding that follows from the measurements, ranked. None for a healthy model.
std::vector<Finding> diagnose(const Examination& examination);

/// What the examination could not settle, a sentence or two each.
std::vector<std::string> caveats_of(const Examination& examination);

}  // namespace pellucid
