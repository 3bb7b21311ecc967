#pragma once

#include <string>
#include <vector>

#include "tools/diff/compare_models.h"

namespace pellucid {

/// The first row has the titles.
using SummaryTable = std::vector<std::vector<std::string>>;

/// The nodes of each operator whose number changes, and what each pass did. A table that would have
/// no rows is left out.
std::vector<SummaryTable> summary_tables(const ModelComparison& comparison);

}  // namespace pellucid
