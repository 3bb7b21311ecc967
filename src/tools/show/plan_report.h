#pragma once

#include <string>

#include "tools/render/terminal.h"
#include "tools/show/plan_model.h"

namespace pellucid {

/// A row for each step that takes time or makes a view, then the totals.
std::string plan_text(const PlanResult& result, Palette palette);

}  // namespace pellucid
