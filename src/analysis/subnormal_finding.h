#pragma once

#include <optional>

#include "analysis/examination.h"
#include "analysis/findings.h"

namespace pellucid {

/// None unless subnormals cost time here, or are so many that they would on another processor.
std::optional<Finding> subnormal_finding(const Examination& examination);

}  // namespace pellucid
