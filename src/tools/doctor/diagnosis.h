#pragma once

#include <vector>

#include "tools/doctor/examination.h"
#include "tools/profile/findings.h"

namespace pellucid {

/// Every finding that follows from the measurements, ranked. None for a healthy model.
std::vector<Finding> diagnose(const Examination& examination);

}  // namespace pellucid
