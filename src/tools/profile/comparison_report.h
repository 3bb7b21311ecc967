#pragma once

#include <cstddef>
#include <string>

#include "tools/profile/profile_comparison.h"
#include "tools/profile/profile_report.h"
#include "tools/render/terminal.h"

namespace pellucid {

/// Shows the `most_rows` largest changes, and one row for the rest. Ends with the warnings.
std::string comparison_text(const ProfileComparison& comparison, Grouping grouping, Palette palette,
                            size_t most_rows = 25);

/// Has every row of every grouping.
std::string comparison_json(const ProfileComparison& comparison);

}  // namespace pellucid
